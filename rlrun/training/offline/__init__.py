"""Learning from recorded steps."""
