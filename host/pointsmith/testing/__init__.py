"""Testing jobs against their samples, the pytest plugin, and the contract tests for plugins."""
