"""Records what a job processes, and runs it again: for `diff`, `capture` and `--reprocess`."""
