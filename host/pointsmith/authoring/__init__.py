"""Writing a source: guesses about messages, a schema and a parser from them, and advice on the result."""
