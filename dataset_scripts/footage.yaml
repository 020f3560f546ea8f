# A dataset from your own clips. This machine needs no GPU.
#   physicedit data build dataset_scripts/footage.yaml --footage my_clips
# Clips in a folder named after a transition, such as my_clips/melting/, get that transition.
# The model names the transition of the others. Corrections go into footage.overrides.yaml, beside this file.
footage: my_clips
output: outputs/my_dataset
title: My physical transitions
max_side: 1920

transitions:
  dissolving: { domain: material, sub_domain: integrity, deforms: true }

# Eight frames of each event under a fixed camera go to this model, at OpenAI unless you add a `base_url`.
principles: &vision_model
  model: gpt-5.4-mini
verification: *vision_model
annotation: *vision_model
earlier_models: [gpt-5-mini] # It is retired, but its stored replies need not be bought again.
