"""JSON Path, for mappings, item lists and scripts."""
