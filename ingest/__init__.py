"""Bytes to records, and the pipeline that stores them."""
