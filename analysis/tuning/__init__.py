"""The search behind `inferdeck tune`. It measures nothing: given the results so far, it says what to measure next."""
