"""Against what the authors' code computes from the same small weights."""

import json
import struct
from math import prod

import numpy as np
import pytest
import torch
from diffusers import QwenImageTransformer2DModel
from PIL import Image
from safetensors.torch import load_file

from physicedit_diffusers import PhysicEditPipeline
from tests.reference import CASES, REFERENCE, call_arguments
from tests.shared_files import needs_shared
from tests.small_models import relative_error

pytestmark = needs_shared


@pytest.fixture(scope="module", params=[None, "exact"])
def pipe(request):
    pipe = PhysicEditPipeline.from_pretrained(REFERENCE / "base", dtype=torch.float32)
    pipe.load_physicedit(REFERENCE / "checkpoint.safetensors")
    if request.param:
        pipe.optimize(request.param, compile=False)
    return pipe


@pytest.mark.parametrize("name", CASES)
def test_tokens_and_states(pipe, name):
    call, expected = call_arguments(name), load_file(REFERENCE / f"cases/{name}.safetensors")
    size = {"height": call["height"], "width": call["width"]}
    encoder = pipe.encoder()
    lengths = encoder.look(pipe.prepare_sources([call["image"]], **size).images).lengths
    branches = {"": (call["prompt"], call["reasoning"]), "negative_": (call["negative_prompt"], False)}
    for prefix, (text, reasoning) in list(branches.items())[: 1 + (call["true_cfg_scale"] > 1)]:
        assert encoder.layout.condition(lengths, text, reasoning, 64) == expected[f"{prefix}input_ids"][0].tolist()
        states, _ = pipe.encode_prompt(text, call["image"], reasoning=reasoning, **size)
        assert relative_error(states, expected[f"{prefix}hidden_states"]) < 1e-4


@pytest.mark.parametrize("kind", ["once", "recurrent"])
@pytest.mark.parametrize("name", CASES)
def test_final_latents(pipe, name, kind):
    latents = pipe(**call_arguments(name), recurrent_queries=kind == "recurrent", output_type="latent").images
    assert relative_error(latents, load_file(REFERENCE / f"cases/{name}.safetensors")[f"latents_{kind}"]) < 1e-4


@pytest.mark.parametrize("name", CASES)
def test_decoded_image(pipe, name):
    image = np.asarray(pipe(**call_arguments(name), keep_detail=False).images[0], dtype=int)
    assert np.abs(image - np.asarray(Image.open(REFERENCE / f"cases/{name}.expected.png"))).max() <= 1


def test_the_released_shapes_load_into_the_full_architecture(tmp_path):
    header, end = {}, 0
    for key, shape in json.loads((REFERENCE / "released_shapes.json").read_text()).items():
        header[key] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * prod(shape)]}
    text = json.dumps(header).encode().ljust(2**18)
    with (tmp_path / "released.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)  # sparse
    with torch.device("meta"):
        transformer = QwenImageTransformer2DModel().bfloat16()
    pipe = PhysicEditPipeline.from_pretrained(REFERENCE / "base", transformer=transformer).to("meta")

    pipe.load_physicedit(tmp_path)

    lora = [weight for name, weight in transformer.named_parameters() if ".lora_" in name]
    assert len(lora) == 60 * 12 * 2
    assert {min(weight.shape) for weight in lora} == {128}
    assert pipe.transition_adapter.structure_head[0].weight.shape == (10752, 3584)
