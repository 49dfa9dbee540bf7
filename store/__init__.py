"""The DuckDB file. All SQL is here."""
