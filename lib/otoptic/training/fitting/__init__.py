"""Fitting one fold: the trainer, its steps, sampling, caches and checkpoints."""
