"""Readers for vLLM and SGLang, whose serving benchmarks share their field names and formulas."""
