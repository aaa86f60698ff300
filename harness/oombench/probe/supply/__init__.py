"""Gives a job its models and data: weightless checkpoints, samples, and the Hub as a program sees it."""
