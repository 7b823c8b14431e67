"""Observations to actions."""
