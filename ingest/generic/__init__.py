"""The reader for files in no known format."""
