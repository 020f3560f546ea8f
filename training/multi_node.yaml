# The default recipe with FSDP, which frees enough memory to recompute no activations at 480×832.
# multi_node.slurm launches it. The global batch is the number of GPUs.
gradient_checkpointing: false
compile: true
