"""Meters measure time and memory, and record the values as measurements and series."""
