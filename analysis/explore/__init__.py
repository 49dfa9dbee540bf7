"""Lays points and failed runs out as a table or as series: which conditions make rows, columns, lines and panels."""
