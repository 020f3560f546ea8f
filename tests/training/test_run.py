from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.training.config import TrainConfig
from physicedit_diffusers.training.model import own_weights
from physicedit_diffusers.training.optimizer import learning_rate
from physicedit_diffusers.training.plan import with_accumulation
from physicedit_diffusers.training.result import write_model
from physicedit_diffusers.training.run import train
from tests.small_models import photo, relative_error, seeded
from tests.training.runs import assert_same, first_batches, open_run, saved

ROOT = Path(__file__).parents[2]
RECIPES = sorted(path for path in (ROOT / "training").rglob("*.yaml") if path.parent.name != "accelerate")


def edit(pipe, **options):
    options = {"reasoning": "It fades.", "height": 32, "num_inference_steps": 3, "output_type": "latent"} | options
    return pipe(photo(), "Fade", generator=seeded(), **options).images[0].float()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_each_recipe_trains_a_model_that_loads_and_remembers_its_variant(configure, small_checkpoint, recipe):
    TrainConfig.load(recipe, dataset="any", output="any")
    small = {
        "rank": 4,
        "source_resolution": 64,
        "accumulation": 1,
        "min_global_batch": 1,
        "compile": False,
        "warmup_steps": 0,
    }
    small |= {"start_from": str(small_checkpoint)}
    changes = {key: small.get(key, value) for key, value in yaml.safe_load(recipe.read_bytes()).items()}
    if "start_from" in changes:
        changes["num_queries"] = 64
    run = open_run(configure(**changes | {"batch_size": 1, "learning_rate": 0.01}))
    untrained, config = edit(run.pipe), run.config
    run.advance()
    write_model(run.plan.checkpoints.saved()[-1], config.output / "model")

    loaded = PhysicEditPipeline.from_pretrained(config.output / "model")
    variant = loaded.transition_adapter.config
    assert (variant.num_queries, variant.mixing, variant.reasoning) == (
        config.num_queries,
        config.mixing,
        config.reasoning,
    )
    assert variant.shares_features == (config.objective == "handover")
    trained = edit(run.pipe)
    assert relative_error(trained, untrained) > 1e-3
    if config.quantize:
        for model in (run.pipe.transformer, run.pipe.text_encoder):
            assert torch.uint8 in {weight.dtype for weight in model.parameters()}
        assert relative_error(edit(loaded), trained) < 0.3
    else:
        assert relative_error(edit(loaded), trained) < 1e-5


def test_the_defaults_are_the_papers_recipe_but_for_the_objective():
    paper, default = (TrainConfig.load(path, dataset="d", output="o") for path in (ROOT / "training/paper.yaml", None))
    assert paper.identity() == default.identity() | {"min_global_batch": 4, "objective": "paper"}
    assert [with_accumulation(config, processes=1).samples_a_process for config in (paper, default)] == [4, 4]
    assert (default.rank, default.learning_rate, default.epochs, default.transition_weight) == (128, 5e-5, 1, 1)


def test_every_key_is_documented():
    text = (ROOT / "docs/training.md").read_text("utf-8")
    assert [key for key in TrainConfig.model_fields if f"`{key}" not in text] == []


def test_a_run_continues_from_an_exported_model(configure, settings, tmp_path):
    train(configure("first", mixing="switch", rank=2))
    given = {key: value for key, value in settings.items() if key not in ("rank", "num_queries")}
    run = open_run(TrainConfig(**given, output=tmp_path / "second", start_from=str(tmp_path / "first/model")))
    assert (run.config.rank, run.config.num_queries, run.config.mixing) == (2, 4, "switch")
    assert_same(own_weights(run.trainer.model), saved(tmp_path / "first"))
    with pytest.raises(ValueError, match="Check `rank`"):
        train(configure(start_from=str(tmp_path / "first/model"), rank=8))


def test_trackers_get_losses_norms_pace_and_pictures(configure, tmp_path):
    train(configure(trackers=["tensorboard"], validation={"every": 2, "rows": 1, "steps": 2}, max_steps=None))
    events = EventAccumulator(str(tmp_path / "run/logs")).Reload()
    for name in ("diffusion", "transition", "structure_norm", "texture_norm", "samples_per_second"):
        assert [(event.step, event.value > 0) for event in events.Scalars(name)] == [(1, True), (2, True), (3, True)]
    assert [(image.step, image.width) for image in events.Images("validation/0")] == [(2, 96), (3, 96)]
    train(configure("unwatched", max_steps=None))
    assert_same(saved(tmp_path / "run"), saved(tmp_path / "unwatched"))


def test_bf16_keeps_float32_weights_and_exports_bf16(configure, tmp_path):
    train(configure(precision="bf16", validation={"every": 2, "rows": 1, "steps": 1}))
    assert {weight.dtype for weight in saved(tmp_path / "run").values()} == {torch.float32}
    assert {weight.dtype for weight in read_checkpoint(tmp_path / "run/model").lora.values()} == {torch.bfloat16}


@pytest.mark.parametrize(("share", "forwards"), [(False, [1, 1]), (0.5, [2, 1]), (True, [2, 2])])
def test_gradient_checkpointing_recomputes_its_share_of_the_blocks(configure, share, forwards):
    run, calls = open_run(configure(gradient_checkpointing=share)), []
    blocks = run.pipe.transformer.transformer_blocks
    for block in blocks:
        block.register_forward_pre_hook(lambda block, _: calls.append(block))
    run.trainer.model(first_batches(run)[0])["diffusion"].sum().backward()
    assert [calls.count(block) for block in blocks] == forwards


def test_the_learning_rate_rises_and_decays(configure):
    config = configure(learning_rate=1, warmup_steps=2, decay="linear")
    assert [learning_rate(config, step, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]


def test_more_queries_than_the_base_has_room_for_are_refused(configure):
    with pytest.raises(ValueError, match="spare embeddings for 64"):
        train(configure(num_queries=65))


def test_a_trained_model_is_refused_as_the_base(configure, pipe, tmp_path):
    pipe.save_pretrained(tmp_path / "whole")
    with pytest.raises(ValueError, match="Give it as `start_from`"):
        train(configure(base=str(tmp_path / "whole")))


@pytest.mark.skipif(find_spec("dvclive"), reason="needs a tracker that is not installed")
def test_a_tracker_that_is_not_installed_is_refused(configure):
    with pytest.raises(ValueError, match="dvclive, which is not installed"):
        train(configure(trackers=["tensorboard", "dvclive"]))
