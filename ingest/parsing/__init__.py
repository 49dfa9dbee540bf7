"""Bytes to text, JSON and tables, before any reader interprets them."""
