"""Reads the values of messages quickly, by remembering the shapes that repeat."""
