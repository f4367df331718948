"""The papers' pipelines: their makefiles, and the bookkeeping between the eight commands."""
