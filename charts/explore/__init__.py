"""The charts and exported tables of `table` and `plot`."""
