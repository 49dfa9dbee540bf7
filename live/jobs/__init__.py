"""A job's folder, its runner, and the worker processes that run its rounds."""
