"""Measurements of rlrun. They are no part of the package."""
