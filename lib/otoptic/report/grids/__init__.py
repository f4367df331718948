"""The tables of a result, rounded and headed for any output format."""
