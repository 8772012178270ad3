"""The shape of sampled JSON, and the `tables` entries that load it."""
