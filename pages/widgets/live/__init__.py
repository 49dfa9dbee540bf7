"""The parts of the Live page: the form of a new run, and the view of a job."""
