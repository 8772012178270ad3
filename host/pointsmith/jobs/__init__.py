"""Job files: reading, checking, and building the plugins that they name."""
