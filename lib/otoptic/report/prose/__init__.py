"""The sentences of a report, written from what the result holds."""
