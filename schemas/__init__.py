"""The records, registries, units and errors that every other package shares."""
