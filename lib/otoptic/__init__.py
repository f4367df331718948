"""Ear and eye imaging for research: the library behind the otoptic commands."""

__version__ = "0.2.0"
