"""The transformer's rotary positions, in a form that `torch.compile` can fuse."""

import torch


def as_rotary(angles: torch.Tensor) -> torch.Tensor:
    """From diffusers' complex (tokens, head width / 2) to cosines and sines, (1, tokens, 1, head width / 2, 2)."""
    return torch.view_as_real(angles)[None, :, None]


def rotate(x: torch.Tensor, rotary: torch.Tensor) -> torch.Tensor:
    """Turn the channel pairs of (batch, tokens, heads, head width) by the angles of `as_rotary`."""
    pairs = x.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # Inductor writes no code for complex numbers
        (real, imaginary), (cos, sin) = pairs.unbind(-1), rotary.unbind(-1)
        turned = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(rotary))
    return turned.flatten(-2).to(x.dtype)
