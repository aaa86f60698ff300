title: QLoRA on every model family that unsloth patches
card: h100
recipe: survey-unsloth
loader: unsloth
load: {load_in_4bit: true, max_seq_length: 2048, use_gradient_checkpointing: unsloth}
lora: {r: 16}
training: {per_device_train_batch_size: 2, bf16: true, optim: adamw_8bit, max_steps: 2}
data: {tokens: [2000, 1536]}
requires: [timm]
