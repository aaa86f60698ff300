"""Chooses a real GPU or the virtual device, and builds the C code that holds either to a card."""
