"""Turns a job's past messages into test cases, and finds what its samples lack."""
