"""Weightless checkpoints: a model's real config, sparse shards and a stand-in tokenizer."""
