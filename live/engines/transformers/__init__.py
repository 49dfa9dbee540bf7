"""Runs a Hugging Face transformers model inside the worker process."""
