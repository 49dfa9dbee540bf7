"""Metrics computed from others when a question asks for them. They are never stored."""
