"""Starts Ray and runs trials under Tune."""
