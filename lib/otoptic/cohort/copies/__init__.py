"""Finding photographs that show the same thing, so that they stay on one side of a split."""
