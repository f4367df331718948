"""One statistical idea to a file, on plain arrays."""
