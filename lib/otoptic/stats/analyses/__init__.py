"""Each module turns one set of cases into the rows of some result tables."""
