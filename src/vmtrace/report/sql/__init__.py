"""A trace as SQL tables, in DuckDB."""
