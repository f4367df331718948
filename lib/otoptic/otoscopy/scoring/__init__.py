"""Rating each frame: where the scope is, how sharp the tissue is, and how much glare."""
