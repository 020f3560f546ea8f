"""A model repo that release 0.1.0 wrote, and the edits that it made. That release matched the authors' code."""

from pathlib import Path

import pytest
from safetensors.torch import load_file

from physicedit_diffusers import PhysicEditPipeline
from tests.small_models import edit, fill_by_name, photo, relative_error

STORED = Path(__file__).with_name("stored")
CALLS = {
    "guided": {"num_inference_steps": 6},
    "recurrent": {"recurrent_queries": True, "negative_prompt": "Blur"},
    "two photos": {"image": [photo((50, 90), 1), photo()], "true_cfg_scale": 1, "reasoning": False},
    "pixels": {"output_type": "pt", "height": 32, "width": 32, "keep_detail": False},
}


@pytest.fixture(scope="module", params=[None, "exact"])
def stored_pipe(request, small_base):
    pipe = fill_by_name(PhysicEditPipeline.from_pretrained(STORED / "format-1", base_model=str(small_base)))
    if request.param:
        pipe.optimize(request.param, compile=False)
    return pipe


@pytest.mark.parametrize("name", CALLS)
def test_a_stored_model_gives_its_stored_edit(stored_pipe, name):
    assert relative_error(edit(stored_pipe, **CALLS[name]), load_file(STORED / "edits.safetensors")[name]) < 2e-5
