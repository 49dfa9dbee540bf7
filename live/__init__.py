"""Runs an experiment and writes a result file. Only worker processes import torch."""
