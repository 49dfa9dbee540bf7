"""Reads benchmark files into records, and stores them."""
