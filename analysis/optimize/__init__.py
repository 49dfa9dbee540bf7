"""Choosing a configuration: the frontier, constraints, the pick, load curves and derived metrics."""
