"""The chart of two metrics with their Pareto frontier."""
