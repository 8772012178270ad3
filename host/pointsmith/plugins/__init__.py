"""The plugin interfaces, the hooks, and the registry that loads installed plugins."""
