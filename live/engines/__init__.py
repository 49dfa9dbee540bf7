"""Engines load a model, generate with it and score text."""
