"""The `http` source. README.md is its manual."""
