"""From stored trials to points, frontiers, picks, comparisons, and what is said about them."""
