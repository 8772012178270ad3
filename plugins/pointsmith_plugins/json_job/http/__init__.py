"""The `http` source. docs/reference/sources/http.md is its manual."""
