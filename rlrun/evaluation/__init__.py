"""Plays exactly the episodes asked for, and scores them."""
