"""Data: what a job has stored."""
