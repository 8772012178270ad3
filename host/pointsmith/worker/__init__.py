"""The worker process: it locks itself down, then decodes, validates and processes the messages that it is sent."""
