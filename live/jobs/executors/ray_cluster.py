"""Runs each round as a Ray task."""

from .local import LocalExecutor as RayExecutor

__all__ = ["RayExecutor"]
