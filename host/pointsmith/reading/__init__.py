"""From bytes to messages and settings: framing, decoding and schemas."""
