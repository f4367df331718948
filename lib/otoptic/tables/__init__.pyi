from .table import Table, parse_table, read_table, to_csv, write_csv

__all__ = ["Table", "parse_table", "read_table", "to_csv", "write_csv"]
