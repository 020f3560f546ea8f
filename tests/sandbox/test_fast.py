"""`fast` on the shipped model, whose predictions change over the steps as a trained model's do."""

import numpy as np

from physicedit_diffusers.sandbox.model import load_sandbox
from physicedit_diffusers.sandbox.world import series
from tests.small_models import seeded


def test_its_defaults_keep_the_edit_for_under_half_of_the_steps():
    pipe, clips, results, passes = load_sandbox(), list(series("fast", 2)), [], []
    call = {"image": [clip.frame(0) for clip in clips], "prompt": [clip.instruction for clip in clips]}
    for preset in ("exact", "fast"):
        pipe.optimize(preset, compile=False)
        with pipe.transformer.register_forward_pre_hook(lambda *_, preset=preset: passes.append(preset)):
            results.append(pipe(**call, generator=seeded(), keep_detail=False, output_type="np").images)
    assert passes.count("fast") < 0.4 * passes.count("exact")
    assert -10 * np.log10(np.square(np.subtract(*results)).mean(axis=(1, 2, 3)).max()) > 50
