"""DreamerV3 and users' Algorithm subclasses: their own `training_step`, fed by rlrun's sampling."""
