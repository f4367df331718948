"""Keras networks: backbones, heads, losses, augmentation, export and gradients."""
