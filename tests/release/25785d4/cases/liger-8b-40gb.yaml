title: Full tuning of Llama-3-8B with Liger, on one 40 GB A100
source: https://github.com/linkedin/Liger-Kernel/issues/311
cause: Liger saves on activations and logits, but the weights, their gradients and AdamW's state alone are larger
  than the card.
fix: None in what could be read of the thread.
tags: [transformers, liger, optimizer]
model: meta-llama/Meta-Llama-3-8B
card: {name: a100-40gb}
recipe: trainer
training: {per_device_train_batch_size: 2, bf16: true, per_device_eval_batch_size: 2, learning_rate: 6.0e-06,
  use_liger_kernel: true, max_steps: 3}
data: {tokens: 512}
assumed: [recipe, data.tokens]
fitted: []
left_out: [num_train_epochs, eval_strategy, save_strategy, weight_decay, warmup_ratio, lr_scheduler_type, logging_steps,
  include_num_input_tokens_seen, report_to, seed, output_dir]
stacks:
  reported:
    date: '2024-10-16'
    pins: [torch==2.4.1, transformers==4.45.2]
    expect: oom
  latest: {}
