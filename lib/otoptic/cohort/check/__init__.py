"""What `train-cnn --check` looks for in a cohort, before anything is trained on it."""
