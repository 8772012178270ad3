"""Jobs: how each one is doing."""
