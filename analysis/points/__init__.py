"""From trials to points: select, split into configurations, and aggregate the repeats."""
