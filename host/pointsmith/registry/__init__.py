"""Finds, loads and installs plugins."""
