"""The script API and its sandbox. docs/reference/scripts.md describes them for users."""
