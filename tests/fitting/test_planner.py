"""Which recipe Qwen's model gets on which machine. The table in docs/machines.md rests on these."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from physicedit_diffusers.fitting.anatomy import QWEN
from physicedit_diffusers.fitting.footprint import Work
from physicedit_diffusers.fitting.machine import GB, GIB, Machine
from physicedit_diffusers.fitting.planner import Movement, plan, ram_needed

NEVER, EACH_EDIT, EACH_STEP = Movement


@pytest.fixture(autouse=True)
def ada(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 9))


def summary(recipe):
    return "compact" if recipe.form.is_compact else recipe.form.products, recipe.movement


@pytest.mark.parametrize(
    ("card", "ram", "speed", "expected"),
    [
        (12, 16, None, ("compact", EACH_STEP)),
        (16, 32, None, ("compact", EACH_STEP)),
        (24, 32, None, ("compact", EACH_EDIT)),
        (24, 128, None, ("compact", EACH_EDIT)),
        (24, 32, "exact", ("merged", EACH_STEP)),
        (32, 32, None, ("merged", EACH_EDIT)),
        (40, 32, None, ("merged", EACH_EDIT)),
        (40, 16, None, ("compact", NEVER)),
        (48, 32, None, (None, EACH_EDIT)),
        (48, 32, "fast", ("int8", NEVER)),
        (48, 32, "fp8", ("fp8", NEVER)),
        (80, 16, None, (None, NEVER)),
        (80, 16, "exact", ("merged", NEVER)),
        (0, 24, None, ("compact", NEVER)),
        (0, 64, None, (None, NEVER)),
    ],
)
def test_recipes(card, ram, speed, expected):
    assert summary(plan(Machine.described(card, ram), QWEN, Work(speed))) == expected


@pytest.mark.parametrize(
    ("ram", "expected"),
    [(16, ("compact", EACH_STEP)), (32, ("compact", EACH_EDIT)), (48, ("compact", NEVER)), (96, (None, NEVER))],
)
def test_a_mac_has_one_memory_for_both(ram, expected):
    mac = Machine(torch.device("mps"), ram * GIB, 0.75 * ram * GIB)
    assert summary(plan(mac, QWEN, Work())) == expected


@pytest.mark.parametrize(
    ("card", "ram", "need"), [(8, 32, r"9\.\d GB free on the GPU"), (12, 8, "10 GB of RAM"), (0, 16, "21 GB of RAM")]
)
def test_a_refusal_says_what_would_fit(card, ram, need):
    with pytest.raises(ValueError, match=f"It needs {need}"):
        plan(Machine.described(card, ram), QWEN, Work())


def test_weights_make_way_for_stored_keys():
    plain, storing = (plan(Machine.described(16, 32), QWEN, Work("fast", stores_keys=each)) for each in (False, True))
    assert storing.footprint.streamed(storing.placement) - plain.footprint.streamed(plain.placement) > 5 * GB


def test_a_gguf_on_a_small_card_gets_an_encoder_that_fits():
    gguf = replace(QWEN, transformer=13 * GB, has_quantised_transformer=True)
    recipes = [plan(Machine.described(card, 32), gguf, Work()) for card in (12, 24)]
    assert [recipe.form.quantises_encoder for recipe in recipes] == [True, False]
    assert not any(recipe.form.is_compact for recipe in recipes)


@given(st.floats(11, 100), st.floats(24, 200), st.sampled_from([None, "int8", "fp8", "fast"]), st.integers(1, 3))
def test_every_card_from_11_gb_gets_a_recipe_that_it_holds(card, ram, speed, photos):
    machine = Machine.described(card, ram)
    recipe = plan(machine, QWEN, Work(speed, photos=photos))
    assert recipe.peak < machine.gpu_memory
    assert ram_needed(machine, QWEN, recipe) < machine.ram
    if recipe.movement == EACH_STEP:  # and nothing streams that could have stayed
        assert recipe.peak + 3 * recipe.footprint.block > 0.95 * machine.gpu_memory
