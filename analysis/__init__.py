"""Stored trials to points, frontiers, distributions and findings."""
