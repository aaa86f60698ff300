```yaml
model: https://huggingface.co/qwen/qwen2.5-0.5b
card: “Tesla T4”
load: {torch_dtype: "bf16", load_in_4bit: "false", device_map: {"": 0}}
lora: &lora {r: "8", lora_dropout: 0,05}
training:
	learning_rate: "2e-4"
	bf16: yes
	save_strategy: no
data: {tokens: 4,096}
stacks:
	reported: &old {date: 28.07.2023, pins: {transformers: 4.30}, expect: oom}
	again: {<<: *old, expect: fits}
variants:
	short: {set: {data.tokens: 512, training.max_steps: "2"}}
```
