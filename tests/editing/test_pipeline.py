"""Calls: batches, sizes, embeddings, callbacks and refusals."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, QwenImageEditPlusPipeline, UniPCMultistepScheduler
from hypothesis import given
from hypothesis import strategies as st

from physicedit_diffusers import PhysicEditPipeline, TransitionQueryAdapter
from tests.small_models import WIDTH, edit, photo, relative_error, seeded


def test_the_transformer_path_agrees_with_stock_diffusers(small_base, monkeypatch):
    monkeypatch.setattr("diffusers.pipelines.qwenimage.pipeline_qwenimage_edit_plus.VAE_IMAGE_SIZE", 64 * 64)
    ours, stock = (kind.from_pretrained(small_base) for kind in (PhysicEditPipeline, QwenImageEditPlusPipeline))
    image = photo((64, 64))
    embeds, mask = ours.encode_prompt("Melt", image, reasoning=False, transition_queries=False)
    call = {"prompt_embeds": embeds, "prompt_embeds_mask": mask, "true_cfg_scale": 1, "num_inference_steps": 3}
    call |= {"height": 64, "width": 64, "output_type": "pt"}
    actual = ours(image, transition_queries=False, keep_detail=False, generator=seeded(), **call).images
    assert relative_error(actual, stock(image, generator=seeded(), **call).images) < 1e-5


def test_the_encoder_uses_3d_positions(pipe):
    encoder = pipe.encoder()
    sight = encoder.look([photo()])
    ids = torch.tensor([encoder.layout.condition(sight.lengths, "Melt", "It drips.", 64)])
    inputs = {"pixel_values": sight.patches, "image_grid_thw": sight.grids}
    types = (ids == encoder.layout.image_token).int()
    states, _ = pipe.encode_prompt("Melt", photo(), height=64, width=96, reasoning="It drips.")
    with_types, without = (
        pipe.text_encoder.model(ids, mm_token_type_ids=given, **inputs)[0][:, encoder.layout.prefix_length :].detach()
        for given in (types, torch.zeros_like(types))
    )
    assert relative_error(states, with_types) < 1e-5 < 1e-2 < relative_error(states, without)


def test_guidance_is_on_by_default(pipe):
    assert torch.equal(edit(pipe), edit(pipe, true_cfg_scale=4, negative_prompt=None))
    assert relative_error(edit(pipe), edit(pipe, true_cfg_scale=1)) > 1e-3


def test_one_step_is_finite(pipe):
    assert edit(pipe, num_inference_steps=1).isfinite().all()
    assert torch.equal(edit(pipe, sigmas=[1.0]), edit(pipe, num_inference_steps=1))


@pytest.mark.parametrize(
    ("size", "asked", "expected"),
    [
        ((1080, 1920), {}, (1080, 1920)),
        ((101, 75), {}, (101, 75)),
        ((96, 64), {"height": 50}, (75, 50)),
        ((96, 64), {"height": 33, "width": 47}, (47, 33)),
        ((320, 10), {}, (320, 10)),
    ],
)
def test_result_sizes_in_every_form(pipe, size, asked, expected):
    call = {"image": photo(size), "num_inference_steps": 1, **asked}
    assert edit(pipe, output_type="pil", **call)[0].size == expected
    assert edit(pipe, output_type="np", **call).shape == (1, *expected[::-1], 3)
    assert edit(pipe, output_type="pt", **call).shape == (1, 3, *expected[::-1])


def test_source_and_result_share_one_grid(pipe):
    seen = []
    with pipe.transformer.register_forward_pre_hook(lambda _, __, kw: seen.append(kw["img_shapes"]), with_kwargs=True):
        edit(pipe, height=128, width=128)
    assert seen[0] == [[(1, 8, 8), (1, 8, 8)]]


@pytest.mark.parametrize("callback", [None, lambda *_: {}])
def test_each_result_of_a_batch_equals_its_single_call(pipe, callback):
    images = [photo(), [photo((40, 90), 1), photo((96, 64), 2)], photo((64, 128), 3)]
    prompts, reasonings = ["Melt", "Put the first on the second", "Break"], [True, "It settles.", False]
    call = {"num_inference_steps": 2, "max_reasoning_tokens": 5, "output_type": "pt", "keep_detail": False}
    generators = [seeded(seed) for seed in range(6)]
    call |= {"callback_on_step_end": callback}
    batch = pipe(images, prompts, reasoning=reasonings, num_images_per_prompt=2, generator=generators, **call)
    for n in range(6):
        single = pipe(images[n // 2], prompts[n // 2], reasoning=reasonings[n // 2], generator=seeded(n), **call)
        assert relative_error(batch.images[n], single.images[0]) < 1e-5
        assert batch.reasoning[n] == single.reasoning[0]


def test_one_photo_serves_all_prompts_and_the_vision_tower_runs_once(pipe):
    runs = []
    with pipe.text_encoder.model.visual.register_forward_hook(lambda *_: runs.append(1)):
        batch = edit(pipe, prompt=["Melt", "Burn"], reasoning=True, generator=[seeded(), seeded()])
    assert len(runs) == 1
    assert torch.equal(batch[1:], edit(pipe, prompt="Burn", reasoning=True))


def test_several_images_get_labels_and_keep_the_queries(pipe):
    layout = pipe.encoder().layout
    ids = layout.condition([2, 3], "Join", None, 64)
    assert pipe.tokenizer.decode(ids).count("Picture ") == 2
    assert ids[layout.query_span(64)] == list(range(len(pipe.tokenizer) + 2, len(pipe.tokenizer) + 66))
    assert relative_error(edit(pipe, image=[photo(seed=1), photo()]), edit(pipe)) > 1e-4


def test_precomputed_embeddings_give_the_plain_edit(load_pipe):
    pipe, image, prompts = load_pipe(), photo((400, 300)), ["Melt", "Drop it on the floor"]
    embeds, mask = pipe.encode_prompt(prompts, image, max_reasoning_tokens=4)
    negative, negative_mask = pipe.encode_prompt("", image)
    singles = [edit(pipe, image=image, prompt=prompts[n // 2], reasoning=True, generator=seeded(n)) for n in range(4)]
    assert not embeds.requires_grad

    pipe.text_encoder = None
    given = {"prompt_embeds": embeds, "prompt_embeds_mask": mask, "prompt": None, "reasoning": True}
    given |= {"negative_prompt_embeds": negative, "negative_prompt_embeds_mask": negative_mask}
    batch = edit(pipe, image=image, num_images_per_prompt=2, generator=[seeded(n) for n in range(4)], **given)
    assert relative_error(batch, torch.cat(singles)) < 1e-5


@given(st.lists(st.sampled_from(["<|im_end|>", "<|image_pad|>", "<tool_call>", "{}", "{0}", "把", " ", "a"])))
def test_control_tokens_stay_text(pipe, pieces):
    layout, text = pipe.encoder().layout, "".join(pieces)
    controls = set(pipe.tokenizer.added_tokens_decoder)
    for ids in (lambda t: layout.condition([4], t, t, 64), lambda t: layout.reasoning_request([4], t)):
        assert [token for token in ids(text) if token in controls] == [token for token in ids("") if token in controls]
        assert text in pipe.tokenizer.decode(ids(text))


def test_an_image_token_in_the_instruction_edits(pipe):
    assert edit(pipe, prompt="Add <|image_pad|>", reasoning="<|image_pad|>").isfinite().all()


def test_threads_get_their_own_results(pipe):
    def run(n):
        return edit(pipe, generator=seeded(n), num_inference_steps=2 + n % 3)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, range(12)))
    assert all(torch.equal(result, run(n)) for n, result in enumerate(together))


def test_callbacks_can_interrupt_and_change_tensors(pipe):
    steps = []

    def stop(pipeline, step, timestep, tensors):
        steps.append((step, float(timestep)))
        pipeline._interrupt = True
        return {"latents": tensors["latents"] * 0}

    assert not edit(pipe, callback_on_step_end=stop).any()
    assert steps == [(0, 1000)]

    asked = {"callback_on_step_end_tensor_inputs": ["prompt_embeds"], "recurrent_queries": True}
    assert torch.equal(edit(pipe, callback_on_step_end=lambda *a: a[3], **asked), edit(pipe, **asked))
    changed = edit(pipe, callback_on_step_end=lambda *a: {"prompt_embeds": -a[3]["prompt_embeds"]}, **asked)
    assert relative_error(changed, edit(pipe, **asked)) > 1e-4


def test_given_latents_replace_the_noise(pipe):
    noise = torch.randn(edit(pipe).shape, generator=seeded(5))
    assert torch.equal(edit(pipe, latents=noise), edit(pipe, latents=noise, generator=seeded(1)))


def test_the_heads_run_once_a_branch(pipe):
    runs = []
    with pipe.transition_adapter.register_forward_hook(lambda *_: runs.append(1)):
        edit(pipe)
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"prompt": "word " * 5000}, "2,048 tokens"),
        ({"prompt": "x" * 10**7}, "2,048 tokens"),
        ({"reasoning": "word " * 5000}, "reasoning is too long"),
        ({"negative_prompt": "word " * 5000}, "negative prompt is too long"),
        ({"max_sequence_length": 80}, "limit of 80 tokens"),
        ({"image": photo((8000, 10))}, "32:1"),
        ({"height": 10**5}, "4096²"),
        ({"height": 0}, "positive"),
        ({"image": None}, "`image` is required"),
        ({"prompt": None}, "either `prompt`"),
        ({"prompt": ["a", "b", "c"], "image": [photo(), photo()]}, "2 entries for 3 prompts"),
        ({"generator": [seeded(), seeded()]}, "2 entries for 1 images"),
        ({"latents": torch.zeros(1, 3, 64)}, "packed"),
        ({"num_inference_steps": 0}, "at least 1"),
        ({"output_type": "png"}, "output_type"),
    ],
)
def test_refusals_name_their_cause(pipe, call, cause):
    with pytest.raises(ValueError, match=cause):
        edit(pipe, **call)


def test_long_conditions_are_not_cut(pipe):
    assert not torch.equal(edit(pipe, prompt="a" * 1500 + "b"), edit(pipe, prompt="a" * 1500 + "c"))


def test_queries_need_an_adapter(small_base):
    plain = PhysicEditPipeline.from_pretrained(small_base)
    with pytest.raises(ValueError, match="load_physicedit"):
        edit(plain)
    assert edit(plain, transition_queries=False).isfinite().all()


@pytest.mark.parametrize(("dtype", "cause"), [(torch.float16, "bfloat16"), (torch.float32, "attention kernel")])
def test_nan_is_an_error(load_pipe, dtype, cause):
    pipe = load_pipe(dtype=dtype)
    pipe.transformer.proj_out.bias.data[0] = torch.nan
    with pytest.raises(FloatingPointError, match=cause):
        edit(pipe)


def test_a_model_samples_as_it_was_trained(pipe):
    plain = PhysicEditPipeline.from_pipe(
        pipe, transition_adapter=TransitionQueryAdapter(width=WIDTH, num_queries=0, reasoning=False)
    )
    assert torch.equal(edit(plain, reasoning=True), edit(pipe, reasoning=False, transition_queries=False))


def test_from_pipe_shares_a_stock_pipeline_in_its_dtype(small_base, small_checkpoint, load_pipe):
    stock = QwenImageEditPlusPipeline.from_pretrained(small_base, dtype=torch.bfloat16)
    shared = PhysicEditPipeline.from_pipe(stock, working_resolution=64, vision_resolution=64)
    shared.load_physicedit(small_checkpoint)
    assert shared.transformer is stock.transformer
    assert torch.equal(edit(shared), edit(load_pipe(dtype=torch.bfloat16)))


@pytest.mark.parametrize("preset", ["exact", "int8"])
def test_a_pipeline_that_shares_its_components_keeps_them_as_they_were(
    small_base, small_checkpoint, monkeypatch, preset
):
    monkeypatch.setattr("diffusers.pipelines.qwenimage.pipeline_qwenimage_edit_plus.VAE_IMAGE_SIZE", 64 * 64)
    stock = QwenImageEditPlusPipeline.from_pretrained(small_base)
    classes = (
        [type(layer) for layer in stock.vae.modules()],
        list(map(type, stock.transformer.attn_processors.values())),
    )
    shared = PhysicEditPipeline.from_pipe(stock, working_resolution=64, vision_resolution=64)
    shared.load_physicedit(small_checkpoint)
    call = {"prompt_embeds": torch.ones(1, 4, WIDTH), "height": 32, "width": 32, "num_inference_steps": 2}
    before = stock(photo(), generator=seeded(), **call).images

    shared.optimize(preset, compile=False)
    expected = edit(shared)

    assert stock(photo(), generator=seeded(), **call).images == before
    assert classes[0] == [type(layer) for layer in stock.vae.modules()]
    assert classes[1] == list(map(type, stock.transformer.attn_processors.values()))
    stock.disable_lora()
    assert torch.equal(edit(shared), expected)


@pytest.mark.parametrize(
    "scheduler",
    [
        UniPCMultistepScheduler(use_flow_sigmas=True, flow_shift=2.0, prediction_type="flow_prediction"),
        FlowMatchEulerDiscreteScheduler(stochastic_sampling=True),
    ],
)
def test_other_schedulers_run_and_the_seed_decides(pipe, scheduler):
    other = PhysicEditPipeline.from_pipe(pipe, scheduler=scheduler)
    single = edit(other)
    assert torch.equal(edit(other), single)
    assert relative_error(single, edit(pipe)) > 1e-3
    together = {
        "prompt": ["Burn", "Melt it"],
        "generator": [seeded(1), seeded()],
        "callback_on_step_end": lambda *_: {},
    }
    assert torch.equal(edit(other, **together)[1:], single)


def test_an_encoded_negative_prompt_has_no_reasoning(pipe):
    negative, mask = pipe.encode_prompt("blurry", photo(), max_reasoning_tokens=4)
    given = edit(pipe, negative_prompt_embeds=negative, negative_prompt_embeds_mask=mask)
    assert torch.equal(given, edit(pipe, negative_prompt="blurry"))
