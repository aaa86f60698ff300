title: unsloth's offloaded checkpointing exhausts WSL2's pinned memory
source: https://github.com/unslothai/unsloth/issues/338
cause: WSL2 limits pinned host memory, and unsloth's checkpointing parks every layer's input there.
fix: unsloth-zoo 2026.9.5, which falls back to pageable memory, or use_gradient_checkpointing=True.
tags: [unsloth, qlora, checkpointing, pinned]
model: mistralai/Mistral-7B-v0.2
card: {name: rtx3090, pinned_memory: 210MiB}
recipe: sft
loader: unsloth
prequantized: true
load: {load_in_4bit: true, max_seq_length: 2048}
lora: {r: 16, use_gradient_checkpointing: unsloth}
training: {per_device_train_batch_size: 2, max_seq_length: 2048, bf16: true, optim: adamw_8bit, max_steps: 3}
data: {tokens: 2048}
assumed: [model, card.pinned_memory, prequantized, load, lora.r, training, data, stacks.reported.date]
findings:
  - The reporter's unsloth 2024.4 was never released as a package. The stack of 2024-12-03 has the same line.
  - Bisected on the stack `fallback`, the OOM ends with unsloth-zoo 2026.9.5.
reported:
  kind: pinned
  where: hidden_states.to("cpu", non_blocking
stacks:
  reported: {date: 2024-12-03, expect: oom}
  fallback: {date: 2026-10-01, pins: [torch==2.11.0], expect: fits}
  latest: {expect: fits}
variants:
  plain-checkpointing:
    set: {lora.use_gradient_checkpointing: true}
    expect: fits
    note: The thread's workaround. Layer inputs stay on the card.
  native-linux:
    set: {card.pinned_memory: null}
    expect: fits
    note: Without the limit.
