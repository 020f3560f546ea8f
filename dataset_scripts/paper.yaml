# PhysicTran38K as in section 3.2 of the paper: 1,000 clips of each of the 46 transitions.
# This takes thousands of GPU hours. Count first, with --dry-run, and try a few clips with
# `only: [melting]` and `clips_per_transition: 4`. The full run reuses them.
output: outputs/physictran
title: PhysicTran38K, rebuilt
clips_per_transition: 1000

prompts: &openai # The key comes from OPENAI_API_KEY.
  model: gpt-5.4-mini
  concurrency: 32
earlier_models: [gpt-5-mini] # The paper's. It is retired, but its stored replies need not be bought again.

videos:
  model: Wan-AI/Wan2.2-T2V-A14B-Diffusers

# The paper filters with ViPE. To do so too, run it on outputs/physictran/work/videos and name its output here.
# camera:
#   vipe: outputs/vipe

principles: *openai
verification: *openai

annotation: # vllm serve Qwen/Qwen2.5-VL-7B-Instruct
  model: Qwen/Qwen2.5-VL-7B-Instruct
  base_url: http://localhost:8000/v1
  concurrency: 32
  options: { max_tokens: 1500 }
