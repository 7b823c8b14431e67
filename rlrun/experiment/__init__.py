"""Experiment files to checked trials."""
