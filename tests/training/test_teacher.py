import pytest
import torch
from safetensors.torch import load_file
from transformers import Dinov2Config, Dinov2Model

from physicedit_diffusers.training.config import TeacherConfig
from physicedit_diffusers.training.teacher import Resampler
from tests.reference import REFERENCE
from tests.shared_files import needs_shared
from tests.small_models import relative_error
from tests.training.runs import first_batches, open_run


@needs_shared
def test_the_released_teacher_and_loss_match_the_authors(configure, small_dino):
    released = {"base": str(REFERENCE / "base"), "start_from": str(REFERENCE / "checkpoint.safetensors")}
    teacher = {"structure_encoder": str(small_dino), "structure_size": 32}
    model = open_run(configure(**released, num_queries=64, teacher=teacher, objective="released")).trainer.model
    case = load_file(REFERENCE / "cases/teacher.safetensors")
    sigma = case["timestep"] / 1000
    with torch.no_grad():
        targets = [
            model.teacher.structure(case["dino_keyframes"][None], case["dino_source"]),
            model.teacher.texture(case["vae_keyframes"][None], case["vae_source"]),
        ]
        predictions = model.adapter(case["query_states"])
        results = {
            "structure_target": targets[0],
            "texture_target": targets[1],
            "mixed": model.adapter.mix(*predictions, sigma),
            "transition_loss": model.transition_loss(predictions, targets, sigma),
        }
    for name, result in results.items():
        assert relative_error(result, case[name]) < 1e-4, name


def test_a_clip_longer_than_the_position_table_uses_all_of_it():
    resampler = Resampler(8, positions=10, num_queries=3, output_width=5, config=TeacherConfig(heads=1, head_width=4))
    features = resampler(torch.randn(2, 6, 4, 8), torch.randn(2, 4, 8))
    features.square().sum().backward()
    assert features.shape == (2, 3, 5)
    assert resampler.position_embedding.weight.grad.any(dim=1).all()


@pytest.mark.parametrize("has_registers", [True, False])
def test_structure_tokens_are_the_normalised_patches(configure, settings, tmp_path, has_registers):
    teacher = settings["teacher"] | {"structure_size": 48}
    if not has_registers:
        model = Dinov2Model(Dinov2Config(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, patch_size=16))
        model.layernorm.bias.data.fill_(3)
        model.save_pretrained(tmp_path / "dino")
        teacher["structure_encoder"] = str(tmp_path / "dino")
    tokens = first_batches(open_run(configure(teacher=teacher)))[0][0].features["structure"]
    assert tokens.shape == (7, 9, 48)
    assert tokens.mean(dim=-1).abs().max() < 1e-5
