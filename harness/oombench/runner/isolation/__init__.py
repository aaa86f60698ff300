"""Keeps a cell from leaving a trace: in the user's folders, or on any server."""
