"""How rows land in a table, whichever target holds it. docs/targets.md gives the rules."""
