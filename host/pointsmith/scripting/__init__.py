"""The `script` processor: restricted Python, and the API that it is given. docs/scripts.md is the reference."""
