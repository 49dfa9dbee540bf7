"""A module for each question: its function, its default, and the `Answer` that it returns."""
