"""Readers for the programs of llama.cpp, and the parser of the log lines that they all print."""
