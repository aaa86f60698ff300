"""Keeps a cell from leaving a trace: in the user's folders, on any server, or of a secret."""
