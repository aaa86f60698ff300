"""Runs scripts, notebooks and commands, follows their children, and lets trials share their imports."""
