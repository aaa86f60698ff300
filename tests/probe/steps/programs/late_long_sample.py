"""On a t4: oom in step 9, at the one long sample."""

import torch
import transformers

config = transformers.LlamaConfig(
    vocab_size=128256, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
)
rows = [{"input_ids": [5] * n, "labels": [5] * n} for n in [200] * 8 + [16000] + [200] * 11]


class InOrder(transformers.Trainer):
    def _get_train_sampler(self, *_):
        return torch.utils.data.SequentialSampler(rows)


args = transformers.TrainingArguments(
    "out", per_device_train_batch_size=1, num_train_epochs=1, report_to=[], save_strategy="no"
)
InOrder(transformers.LlamaForCausalLM(config), args, train_dataset=rows).train()
