"""Parses bytes into text, JSON, tables and fields, before any reader interprets them."""
