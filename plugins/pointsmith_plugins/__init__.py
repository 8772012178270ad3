"""The built-in plugins, a folder each. They use the same hooks as any other plugin."""
