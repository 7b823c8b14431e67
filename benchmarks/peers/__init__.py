"""Programs that do a job of the speed benchmark without rlrun, and write down their own counts."""
