"""The sizes past which input is refused. All lie far above real use."""

FILE_BYTES = 1_000_000
VALUES = 100_000
"""In one file, with its aliases expanded."""
CHARACTERS_IN_A_VALUE = 20
"""Longer text counts as several values."""
NESTING = 40
EXTENDS = 20
"""Files in one chain of `extends`."""
BASE_FILES = 100
TRIALS = 10_000
TRIAL_VALUES = 5_000_000
"""Trials times the values that each holds."""
WHOLE_NUMBER = 2**63 - 1
