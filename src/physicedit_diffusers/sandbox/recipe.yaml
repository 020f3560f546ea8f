# PhysicEdit on the sandbox's base. The keys are those of `physicedit train`.
rank: 32
num_queries: 4
teacher:
  structure_encoder: facebook/dinov2-small
  structure_size: 56
  layers: 1
  heads: 2
  head_width: 32
  structure_positions: 96
  texture_positions: 384
timestep_shift: 2 # so small a picture is laid out at high noise

batch_size: 16
max_steps: 800
learning_rate: 1.0e-3
warmup_steps: 30
decay: linear
max_grad_norm: 1.0

precision: fp32
gradient_checkpointing: 0
workers: 1
trackers: []
validation: {every: 0}
