"""Names to envs, and every kind of env behind one interface."""
