"""From an export in any format to scans in Hounsfield units."""
