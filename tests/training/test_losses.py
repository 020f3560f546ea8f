import pytest
import torch

from physicedit_diffusers.editing.method.conditioning import with_transition
from physicedit_diffusers.training.features import open_image
from physicedit_diffusers.training.rows import Position
from tests.small_models import relative_error
from tests.training.runs import first_batches, open_run, save_clips


def part_of(name):
    return next(part for part in ("lora", "query_offset", "head", "teacher") if part in name)


def with_live_lora(run):
    """A new LoRA's `B` is zero, which would hide the gradient of its `A`."""
    for name, parameter in run.trainer.parameters().items():
        if "lora_B" in name:
            parameter.detach().normal_(std=0.1)
    return run


@pytest.mark.parametrize(
    ("changes", "diffusion", "transition"),
    [
        ({"teacher_share": 0.6}, {"lora", "teacher"}, {"query_offset", "head", "teacher"}),
        ({"teacher_share": 0.5}, {"lora", "query_offset", "head"}, {"query_offset", "head"}),
        ({"objective": "paper"}, {"lora", "teacher"}, {"query_offset", "head"}),
        ({"objective": "released"}, {"lora", "head"}, {"head", "teacher"}),
        ({"predicted_share": 1}, {"lora"}, {"query_offset", "head"}),
    ],
)
def test_each_loss_reaches_exactly_its_own_parameters(configure, changes, diffusion, transition):
    run = with_live_lora(open_run(configure(**changes)))
    parameters, losses = run.trainer.parameters(), run.trainer.model(first_batches(run)[0], progress=0.5)
    for loss, parts in (("diffusion", diffusion), ("transition", transition)):
        gradients = torch.autograd.grad(losses[loss].sum(), parameters.values(), retain_graph=True, allow_unused=True)
        reached = {name for name, g in zip(parameters, gradients, strict=True) if g is not None and g.abs().max() > 0}
        cancelling = {name for name in parameters if "projection.2.bias" in name}  # in keyframes minus source
        assert reached - cancelling == {name for name in parameters if part_of(name) in parts} - cancelling
    assert not any(p.requires_grad for model in (run.pipe.vae, run.pipe.text_encoder) for p in model.parameters())


def test_a_run_hands_over_after_the_teachers_share_and_the_adapter_learns_faster(configure):
    run = open_run(configure(max_steps=4, teacher_share=0.5, learning_rate=1e-3))
    latents, is_learning = run.trainer.model.teacher.texture.latents, []
    latents.register_hook(lambda gradient: is_learning.append((run.progress.step, bool(gradient.any()))))
    run.advance()
    assert sorted(set(is_learning)) == [(0, True), (1, True), (2, False), (3, False)]
    rates = {id(weight): group["lr"] for group in run.trainer.optimizer.param_groups for weight in group["params"]}
    by_part = {part_of(name): rates[id(weight)] for name, weight in run.trainer.parameters().items()}
    assert by_part == pytest.approx({"lora": 1e-3, "teacher": 1e-3, "head": 3e-3, "query_offset": 3e-2})


def test_a_faint_change_survives_bfloat16_autocast(configure):
    run = open_run(configure())
    batch, model = first_batches(run)[0], run.trainer.model
    for sample in batch:
        sample.features["keyframes"] = sample.features["keyframes"].lerp(sample.features["source"], 0.99)
    _, (_, expected) = model.predictions_and_targets(batch)
    with torch.autocast("cpu"):
        _, (_, texture) = model.predictions_and_targets(batch)
    assert relative_error(texture.detach(), expected.detach()) < 1e-3


def test_a_run_that_began_under_another_default_keeps_its_objective(configure):
    open_run(configure(objective="paper", max_steps=1)).advance()
    assert open_run(configure(max_steps=2)).config.objective == "paper"
    with pytest.raises(ValueError, match="`objective` was paper and is handover"):
        open_run(configure(objective="handover", max_steps=2))


@pytest.mark.parametrize(("objective", "key"), [("handover", "predicted_share"), ("paper", "teacher_share")])
def test_a_share_of_another_objective_is_refused(configure, objective, key):
    with pytest.raises(ValueError, match=f"`{key}` is for"):
        configure(objective=objective, **{key: 0.5})


def test_the_last_blocks_unreached_layers_are_frozen(configure):
    names = open_run(configure()).trainer.parameters()
    for layer in ("attn.add_q_proj", "attn.to_add_out", "txt_mlp.net.2"):
        assert [sum(f"blocks.{block}.{layer}." in name for name in names) for block in (0, 1)] == [2, 0]


@pytest.mark.parametrize("changes", [{}, {"num_queries": 0}, {"objective": "released", "source_resolution": 64}])
def test_batching_and_padding_change_no_samples_loss(configure, changes):
    run = with_live_lora(open_run(configure(batch_size=6, **changes)))
    batches = first_batches(run)
    assert sorted(map(len, batches)) == [2, 4]
    for batch in batches:
        assert len({len(sample.ids) for sample in batch}) == len(batch)
        together, alone = run.trainer.model(batch), [run.trainer.model([sample]) for sample in batch]
        for name, values in together.items():
            assert relative_error(values.detach(), torch.cat([each[name] for each in alone]).detach()) < 1e-5


def test_the_transformer_is_given_what_editing_would_give_it(configure):
    run = open_run(configure(predicted_share=1, batch_size=1))
    pipe, seen = run.pipe, {}
    pipe.transition_adapter.query_offset.detach().normal_()
    pipe.transformer.register_forward_pre_hook(lambda _, __, inputs: seen.update(inputs), with_kwargs=True)
    run.trainer.model(first_batches(run)[0])

    (row,), _ = next(run.rows.shares(Position(), 1, slice(1)))
    source = open_image(row.files()[0])
    size = {"height": source.height, "width": source.width}
    states, _ = pipe.encode_prompt(row.instruction, source, reasoning="It fades. It is gone.", **size)
    span, adapter = pipe.encoder().layout.query_span(4), pipe.transition_adapter
    expected = with_transition(states, span, adapter.mix(*adapter(states[:, span]), seen["timestep"]))
    assert relative_error(seen["encoder_hidden_states"].detach(), expected.detach()) < 1e-5

    training = dict(seen)
    pipe(source, row.instruction, reasoning=False, num_inference_steps=1, **size)
    assert seen["img_shapes"] == training["img_shapes"]
    sources = [inputs["hidden_states"].chunk(2, dim=1)[1] for inputs in (seen, training)]
    assert relative_error(*sources) < 1e-5


def test_the_true_velocity_has_no_diffusion_loss(configure):
    run = open_run(configure())
    batch = first_batches(run)[0]
    clean = torch.stack([sample.features["target"] for sample in batch])

    def oracle(_, __, inputs, ___):
        noisy = inputs["hidden_states"][:, : clean.shape[1]]
        return ((noisy - clean) / inputs["timestep"][:, None, None],)

    run.pipe.transformer.register_forward_hook(oracle, with_kwargs=True)
    assert run.trainer.model(batch)["diffusion"].max() < 1e-8


def test_both_losses_fall_on_a_few_clips(configure, tmp_path):
    dataset = str(save_clips(tmp_path / "few", [(32, 32)] * 3))
    recipe = {"batch_size": 3, "max_steps": 150, "learning_rate": 3e-3, "decay": "cosine", "gradient_checkpointing": 0}
    run = open_run(configure(dataset=dataset, objective="paper", **recipe))
    (batch,) = first_batches(run)
    before = run.trainer.model(batch)
    run.advance()
    after = run.trainer.model(batch)
    assert after["diffusion"].mean() < 0.8 * before["diffusion"].mean()
    assert after["transition"].mean() < 0.6 * before["transition"].mean()
    for norm in ("structure_norm", "texture_norm"):  # and not because the targets collapsed
        assert after[norm].mean() > before[norm].mean()
