"""Estimates the transformers engine's memory from a model's config, by running its code on tensors without data."""
