"""The calls whose results the authors' code has computed."""

import json

import numpy as np
import torch
from PIL import Image

from tests.shared_files import SHARED

REFERENCE = SHARED / "reference"
CASES = ("coffee", "cat", "rocket")


def call_arguments(name):
    case = next(case for case in json.loads((REFERENCE / "cases/cases.json").read_bytes()) if case["name"] == name)
    return {key: case[key] for key in ("prompt", "negative_prompt", "height", "width")} | {
        # The bare pixels: the authors' code ignores colour profiles, and the rocket has one.
        "image": np.asarray(Image.open(REFERENCE / f"cases/{name}.png")),
        "reasoning": case["reasoning"] or False,
        "true_cfg_scale": case["cfg"],
        "num_inference_steps": case["steps"],
        "generator": torch.Generator().manual_seed(case["seed"]),
    }
