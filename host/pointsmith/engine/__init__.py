"""The path of a message: the loop and its commit in the host, and the workers that it feeds."""
