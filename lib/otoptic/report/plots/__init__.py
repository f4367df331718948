"""The figures of a result. Each is a context manager that yields a matplotlib figure."""
