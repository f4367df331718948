"""The networks that turn pixels into features, and their pretrained weights."""
