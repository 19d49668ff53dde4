#!/bin/bash
# Runs a whole job inside one allocation, with a worker for each task: for sites where nodes may not submit jobs.
# If time runs out, submit it again to resume.
#
#     sbatch --ntasks=64 cluster/allocation.sbatch JOB.toml PROFILE.toml
#
# Activate chainsdask's environment first, or add the lines that do so below.
#SBATCH --job-name=chainsdask
#SBATCH --ntasks=16
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --output=chainsdask-%j.log

exec chainsdask run "${1:?give a job file}" --cluster "${2:-allocation}"
