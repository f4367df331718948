"""Synthetic clips, scans and photographs with known truth, for the demo and the tests."""
