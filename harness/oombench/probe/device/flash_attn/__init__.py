"""What flash-attn 2's CUDA extension allocates, in its order. Its own Python runs above this."""
