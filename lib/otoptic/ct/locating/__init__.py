"""The built-in locator: a drawn temporal bone, matched to a scan."""
