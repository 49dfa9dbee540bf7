"""Analyses that apply to one experiment only."""
