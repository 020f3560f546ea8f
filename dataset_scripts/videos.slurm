#!/bin/bash
# The GPU stage of a recipe, on several machines that share its output folder:
#   physicedit data build dataset_scripts/paper.yaml --stage prompts
#   sbatch dataset_scripts/videos.slurm dataset_scripts/paper.yaml
#   physicedit data build dataset_scripts/paper.yaml
# Submit it again, with any number of nodes, until --dry-run counts no more videos.

#SBATCH --job-name=physicedit-videos
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue

set -euo pipefail
RECIPE=${1:?Name a recipe, such as dataset_scripts/paper.yaml}
MAIN_HOST=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export RECIPE MAIN_HOST

# Single quotes, so that each node fills in its own SLURM_NODEID.
srun bash -c 'accelerate launch --multi_gpu \
  --num_machines "$SLURM_NNODES" --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
  --machine_rank "$SLURM_NODEID" --main_process_ip "$MAIN_HOST" --main_process_port 29500 \
  -m physicedit_diffusers data build "$RECIPE" --stage videos'
