"""A tune: planning it, running its job, and judging its candidates on the trials so far."""
