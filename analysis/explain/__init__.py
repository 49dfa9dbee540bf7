"""What is said about a result: its summary sentences, its caveats and its trace."""
