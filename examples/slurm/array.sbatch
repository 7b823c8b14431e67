#!/bin/bash
# A job for each trial of a sweep:  sbatch --array=0-15 array.sbatch FILE PARENT_FOLDER
# `rlrun explain-stop FILE` gives the number of trials. `rlrun report PARENT_FOLDER` reads them as one run.
#SBATCH --cpus-per-task=1
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec rlrun train "$1" --trial "$SLURM_ARRAY_TASK_ID" --out "$2/$SLURM_ARRAY_TASK_ID" --resume
