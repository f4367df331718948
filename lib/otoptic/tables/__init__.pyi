from .reading import parse_table, read_table
from .table import Table, to_csv, write_csv

__all__ = ["Table", "parse_table", "read_table", "to_csv", "write_csv"]
