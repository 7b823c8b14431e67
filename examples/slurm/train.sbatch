#!/bin/bash
# One run that outlasts time limits and pre-emption:  sbatch train.sbatch FILE RUN_FOLDER
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, SIGUSR1 goes to the job step, and rlrun takes its checkpoints.
#SBATCH --signal=USR1@120

srun rlrun train "$1" --out "$2" --resume
status=$?
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
