"""The training cycles, batch builders, replay and learner."""
