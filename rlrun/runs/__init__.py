"""The run folder: records, ledger and checkpoints."""
