title: A 70B model with QLoRA under axolotl and ZeRO-3, on four 24 GB cards
source: https://github.com/axolotl-ai-cloud/axolotl/issues/1717
cause: The whole 4-bit model is moved to each card before it is sharded.
fix: None in the thread.
tags: [axolotl, qlora, deepspeed, multi-gpu]
model: meta-llama/Meta-Llama-3-70B
card: {name: rtx3090, memory: 23.68GiB, count: 4}
ranks: 4
recipe: axolotl
framework: {train_on_inputs: false, load_in_8bit: false, load_in_4bit: true, sequence_len: 512, bf16: auto,
  tf32: false, flash_attention: true, micro_batch_size: 1, adapter: qlora, lora_r: 8, lora_alpha: 16, lora_dropout: 0.0,
  lora_target_linear: true, gradient_accumulation_steps: 1, learning_rate: 0.0002, max_steps: 2}
deepspeed:
  zero_optimization: {stage: 3, overlap_comm: true, sub_group_size: 0, stage3_max_live_parameters: 0, stage3_max_reuse_distance: 0}
data: {tokens: 512}
assumed: [model, deepspeed, framework.micro_batch_size, framework.adapter, framework.lora_r, framework.lora_alpha,
  framework.lora_dropout, framework.lora_target_linear, framework.gradient_accumulation_steps, framework.learning_rate,
  stacks.reported.date, framework]
fitted: []
left_out: [tokenizer_type, group_by_length, strict, shuffle_merged_datasets, datasets, warmup_steps, dataset_prepared_path,
  num_epochs, saves_per_epoch, val_set_size, eval_table_max_new_tokens, eval_sample_packing, evals_per_epoch,
  output_dir]
contradictions:
  - The log is of a run with 70 billion parameters, and the configuration of a later one with Llama-3.1-8B. The case has
    that configuration with the 70B shape that gives the log's counts.
reported: {where: modules.py, trainable_parameters: 103546880, requested_bytes: 112MiB, allocated_bytes: 23.15GiB}
stacks:
  reported: {date: '2024-11-20', expect: oom}
  latest: {}
