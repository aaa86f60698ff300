"""Finds a program's steps, skips those that measured ones cover, and says when it did not reach its end."""
