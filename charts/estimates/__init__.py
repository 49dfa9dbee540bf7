"""Charts of values that were not measured. Each says so in its title or legend."""
