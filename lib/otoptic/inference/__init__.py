"""Running model folders."""
