"""Merged and 8-bit products."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, inject_adapter_in_model

from physicedit_diffusers.editing.speed.int8 import in_int8
from physicedit_diffusers.editing.speed.modulation import modulation_inputs, time_basis
from physicedit_diffusers.editing.speed.products import in_float32, in_fp8, linear_of, merged
from tests.small_models import emulates_fp8, relative_error, seeded, small_transformer

CPU = torch.device("cpu")


def with_weak_lora(share):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(512, 512).bfloat16())
    layer = inject_adapter_in_model(LoraConfig(target_modules=["0"], init_lora_weights=False), model)[0]
    layer.scaling["default"] *= share * float(layer.weight.norm() / layer.get_delta_weight("default").norm())
    return layer


@pytest.mark.parametrize("share", [0.0004, 0.0012, 0.01])
@torch.no_grad()
def test_a_weak_lora_survives_merging_into_bfloat16(share):
    layer = with_weak_lora(share)
    base = layer.weight.float()
    intended, kept = in_float32(layer, CPU)[0] - base, merged(layer, CPU, torch.bfloat16).weight.float() - base
    assert (kept * intended).sum() / intended.square().sum() == pytest.approx(1, abs=0.05)
    assert torch.equal(layer.weight.float(), base)


@settings(max_examples=20)
@given(st.sampled_from([256, 512, 768]), st.integers(1, 40), st.booleans())
def test_int8_stays_close_with_outliers_in_the_input(width, tokens, has_integer_products):
    generator = seeded(tokens)
    layer = linear_of(torch.randn(64, width, generator=generator), torch.randn(64, generator=generator))
    inputs = torch.randn(2, tokens, width, generator=generator)
    inputs[..., :6] *= 50
    small = in_int8(layer, CPU, torch.float32)
    small.kernels = replace(small.kernels, devices=("cpu",) if has_integer_products else ())
    assert 0 < relative_error(small(inputs), layer(inputs)) < 0.02


@pytest.mark.parametrize("form", [in_int8, pytest.param(in_fp8, marks=emulates_fp8)])
def test_rows_of_zeros_stay_finite(monkeypatch, form):
    pytest.importorskip("torchao")
    monkeypatch.setattr("torchao.quantization.quant_api._check_hardware_support", lambda *_: None)
    weight, inputs = torch.randn(2, 32, 32, generator=seeded())
    weight[3] = inputs[5] = 0
    result = form(linear_of(weight, None), CPU, torch.bfloat16)(inputs.bfloat16())
    assert relative_error(result, inputs @ weight.T) < 0.06


@torch.no_grad()
def test_the_modulations_basis_is_smaller_and_holds_every_timestep():
    torch.manual_seed(0)
    transformer = small_transformer(num_layers=0, num_attention_heads=64)
    basis, inputs = time_basis(transformer, CPU), modulation_inputs(transformer, torch.rand(500), CPU)
    assert len(basis) < 0.55 * transformer.inner_dim
    assert ((inputs @ basis.T @ basis - inputs).norm(dim=1) / inputs.norm(dim=1)).max() < 2**-8
