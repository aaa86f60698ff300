"""The virtual device: what is known of each tensor's values. `native/` has its C code, and the card's limit."""
