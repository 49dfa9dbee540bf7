"""A candidate against a baseline: matching, the size of each change, and its significance."""
