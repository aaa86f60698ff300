"""Makes a record of what the probe said."""
