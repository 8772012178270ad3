"""Helpers for any plugin: HTTP, TLS, files, placeholders and item lists."""
