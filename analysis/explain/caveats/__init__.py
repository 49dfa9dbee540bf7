"""Reasons to distrust a chart, a pick or a comparison, computed from its data. Each comes with a remedy."""

from .blending import BlendedLevels
from .comparisons import of_comparison
from .picks import of_pick
from .values import TWO_MODES, Caveat, of_view

__all__ = ["TWO_MODES", "BlendedLevels", "Caveat", "of_comparison", "of_pick", "of_view"]
