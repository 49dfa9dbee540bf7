"""What is done to the trials of every reader: plausibility, summaries, scrubbing, and the list of unused numbers."""
