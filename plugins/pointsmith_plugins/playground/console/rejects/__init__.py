"""Rejects: the messages that failed, and their replay."""
