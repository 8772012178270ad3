"""The language layer of the sandbox: what compiles, and what running code can reach."""
