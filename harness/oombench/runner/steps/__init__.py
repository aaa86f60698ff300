"""Says how much of its job a cell ran."""
