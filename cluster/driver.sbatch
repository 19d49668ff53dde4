#!/bin/bash
# Runs a job's driver, which submits its own workers. Two minutes before its time limit it requeues itself, and the
# next start resumes the job.
#
#     sbatch cluster/driver.sbatch JOB.toml PROFILE.toml
#
# Activate chainsdask's environment first, or add the lines that do so below. Give sbatch any account or partition.
#SBATCH --job-name=chainsdask-driver
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=chainsdask-%j.log

chainsdask run "${1:?give a job file}" --cluster "${2:-slurm}" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"; scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'kill -TERM "$driver"; wait "$driver"' TERM
wait "$driver"
