"""The interfaces that a plugin implements, and what it is handed. `import pointsmith` gives them all."""
