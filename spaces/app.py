"""The Space's entry point. `physicedit space` puts the package and `model.yaml` beside it."""

from pathlib import Path

import spaces  # before anything that could start CUDA
from spaces.config import Config

from physicedit_diffusers.app.space import run_space

run_space(Path(__file__).parent, spaces.GPU, Config.zero_gpu)
