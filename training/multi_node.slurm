#!/bin/bash
# From the project's folder: sbatch training/multi_node.slurm DATASET OUTPUT
# OUTPUT must be on a file system that all nodes share. Submitting it again resumes.
#SBATCH --job-name=physicedit
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

MAIN_NODE=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MAIN_NODE

# Single quotes, so that each node fills in its own rank.
srun bash -c 'exec accelerate launch --config_file training/accelerate/fsdp.yaml \
    --num_machines "$SLURM_NNODES" --num_processes $((8 * SLURM_NNODES)) --machine_rank "$SLURM_NODEID" \
    --main_process_ip "$MAIN_NODE" --main_process_port 29500 \
    --module physicedit_diffusers train training/multi_node.yaml --dataset "$1" --output "$2"' _ "$1" "$2"
