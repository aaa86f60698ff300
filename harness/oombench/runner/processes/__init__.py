"""Starts the probe, keeps its processes, and collects what they say."""
