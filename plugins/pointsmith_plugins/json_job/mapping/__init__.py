"""`process: {type: mapping}`: picks objects with a JSON Path, and makes series, properties and messages of them."""
