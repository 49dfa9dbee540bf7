"""Points to Altair charts, and charts to files."""
