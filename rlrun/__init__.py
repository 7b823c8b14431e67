"""Reinforcement-learning runs on RLlib and Tune that spend exactly what they planned."""

__version__ = "0.1.0"
