import pytest
import torch
from torch._dynamo.testing import CompileCounter

from physicedit_diffusers.editing.method.reasoning import Decoding, decode_step
from tests.small_models import photo, seeded


def plain_generate(pipe, image, prompt, count):
    encoder = pipe.encoder()
    sight = encoder.look(pipe.prepare_sources([image]).images)
    ids = torch.tensor([encoder.layout.reasoning_request(sight.lengths, prompt)])
    output = pipe.text_encoder.generate(
        ids,
        pixel_values=sight.patches,
        image_grid_thw=sight.grids,
        mm_token_type_ids=(ids == encoder.layout.image_token).int(),
        do_sample=False,
        repetition_penalty=1.0,
        max_new_tokens=count,
        eos_token_id=[encoder.layout.turn_end, encoder.layout.text_end],
    )
    return pipe.tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True).strip()


@pytest.mark.parametrize("preset", [None, "exact"])
def test_the_text_is_that_of_greedy_generate(load_pipe, preset):
    pipe = load_pipe()
    pipe.text_encoder.generation_config.update(repetition_penalty=5.0, do_sample=True)
    if preset:
        pipe.optimize(preset, compile=False)
    for seed, prompt in enumerate(["Melt it", "Turn off the lamp", "Drop"]):
        expected = plain_generate(pipe, photo(seed=seed), prompt, 40)
        assert pipe.reason(photo(seed=seed), prompt, max_reasoning_tokens=40) == expected != ""


def test_streamed_pieces_add_up(pipe):
    pieces = []
    text = pipe.reason(photo(), "Melt it", max_reasoning_tokens=60, on_reasoning=pieces.append)
    assert "".join(pieces) == text
    assert len(pieces) > 5
    assert pieces.index("") == len(pieces) - 1


def test_returned_reasoning_repeats_the_edit(pipe):
    call = {"image": photo(), "prompt": "Melt it", "num_inference_steps": 2}
    first = pipe(max_reasoning_tokens=12, generator=seeded(), **call)
    assert first.reasoning == [pipe.reason(photo(), "Melt it", max_reasoning_tokens=12)]
    assert pipe(reasoning=first.reasoning, generator=seeded(), **call).images == first.images
    without = pipe(reasoning=False, generator=seeded(), **call)
    assert without.reasoning == [None]
    assert without.images != first.images


def test_generation_stops_at_the_end_token(load_pipe):
    pipe, calls = load_pipe(), []

    def end_at_the_third(module, inputs, logits):
        calls.append(1)
        logits[..., pipe.tokenizer.convert_tokens_to_ids("a" if len(calls) < 3 else "<|im_end|>")] = 1e9

    pipe.text_encoder.lm_head.register_forward_hook(end_at_the_third)
    assert pipe.reason(photo(), "Melt it") == "aa"
    assert len(calls) == 3


def test_generation_stops_where_the_condition_is_full(pipe):
    (text,) = pipe(photo(), "Melt it", max_sequence_length=140, num_inference_steps=1).reasoning
    assert 0 < len(text) < 30


def test_the_decoding_step_compiles_into_one_graph_for_every_text(load_pipe, pipe):
    compiled, counter = load_pipe(), CompileCounter()
    compiled.decoding = Decoding(torch.compile(decode_step, backend=counter, fullgraph=True))
    for prompt in ("Melt it", "Turn off the lamp"):
        texts = {each.reason(photo(), prompt, max_reasoning_tokens=8) for each in (compiled, pipe)}
        assert len(texts) == 1
    assert counter.frame_count == 1
