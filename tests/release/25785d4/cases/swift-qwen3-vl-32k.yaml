title: Qwen3-VL-8B LoRA under ms-swift with 32k-token samples, on two 80 GB cards
source: https://github.com/modelscope/ms-swift/issues/9112
cause: The thread gives none. In this case, the logits of a 32k-token sample and their gradient.
fix: None known.
tags: [swift, vision, lora, deepspeed, multi-gpu]
model: Qwen/Qwen3-VL-8B-Instruct
card: {name: a100-80gb, memory: 79.14GiB, count: 2}
ranks: 2
recipe: swift
framework: {tuner_type: lora, torch_dtype: bfloat16, per_device_train_batch_size: 1, learning_rate: 0.0001,
  lora_rank: 8, lora_alpha: 32, target_modules: all-linear, gradient_accumulation_steps: 16, max_length: 32768,
  gradient_checkpointing: true, use_liger_kernel: false, attn_impl: flash_attn, padding_free: false, freeze_vit: true,
  freeze_aligner: true, deepspeed: zero2, max_steps: 2}
data:
  images: [1024x1024]
  tokens: 31234
env: {PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True'}
assumed: [card, data.images, data.tokens]
fitted: []
left_out: [dataset, split_dataset_ratio, num_train_epochs, per_device_eval_batch_size, output_dir, eval_steps,
  save_steps, save_total_limit, logging_steps, warmup_ratio, dataset_num_proc, dataloader_num_workers, lazy_tokenize]
contradictions:
  - The command switches Liger off, but the traceback passes through it. The case follows the command.
not_reproduced: >-
  It runs out on the logits' gradient, and the report in a layer's activation. Liger, which the traceback shows, would
  not build those logits. The reporter's samples and videos are unknown.
reported: {where: activations.py, requested_bytes: 674MiB, allocated_bytes: 78.18GiB}
stacks:
  reported:
    date: '2026-04-15'
    pins: [ms-swift==4.0.3]
    expect: oom
  latest:
    pins: [torch==2.11.0]
