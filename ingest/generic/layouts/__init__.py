"""Finds the records of an unknown format in its JSON, tables, log lines or Prometheus text."""
