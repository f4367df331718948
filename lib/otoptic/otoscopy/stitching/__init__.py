"""Registering frames on the eardrum, and blending them into composites."""
