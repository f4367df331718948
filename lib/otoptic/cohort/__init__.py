"""Labelled inputs: their sources, classes, groups and splits. Knows nothing of networks."""
