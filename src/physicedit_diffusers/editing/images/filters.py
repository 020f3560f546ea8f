"""Small filters on pictures held as (channels, height, width) float tensors, in levels of 255."""

import math

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

Box = tuple[int, int, int, int]  # left, top, right, bottom

LUMA = (0.299, 0.587, 0.114)


def as_planes(image: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).astype(np.float32, order="C"))


def as_image(planes: torch.Tensor) -> Image.Image:
    bands = [Image.fromarray(band) for band in planes.round().clamp_(0, 255).byte().contiguous().numpy()]
    return Image.merge({1: "L", 3: "RGB", 4: "RGBA"}[len(bands)], bands)


def grey(planes: torch.Tensor) -> torch.Tensor:
    return torch.tensordot(planes.new_tensor([LUMA]), planes, dims=1)


def blur(planes: torch.Tensor, sigma: float) -> torch.Tensor:
    """Gaussian, with the borders continued. A wide one is computed on fewer pixels."""
    if (factor := int(sigma / 1.5)) > 1:
        small = blur(functional.avg_pool2d(planes, factor, ceil_mode=True), 0.95 * sigma / factor)
        return enlarge(small, factor, planes)
    radius = math.ceil(2.5 * sigma)
    weights = torch.softmax(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2, dim=0).tolist()
    result = functional.pad(planes, (radius,) * 4, mode="replicate")
    for axis in (1, 2):
        padded, length = result, planes.shape[axis]
        result = padded.narrow(axis, 0, length) * weights[0]
        for start, weight in enumerate(weights[1:], start=1):
            result.add_(padded.narrow(axis, start, length), alpha=weight)
    return result


def enlarge(small: torch.Tensor, factor: int, like: torch.Tensor) -> torch.Tensor:
    """Undoes pooling by `factor`."""
    return functional.interpolate(small[None], scale_factor=factor, mode="bilinear")[
        0, :, : like.shape[1], : like.shape[2]
    ]


def dilate(planes: torch.Tensor, radius: int) -> torch.Tensor:
    """The maximum over the square within `radius` of each pixel. The window doubles at each pass."""
    result = functional.pad(planes, (radius,) * 4, mode="replicate")
    for axis in (1, 2):
        window = 1
        while shift := min(window, 2 * radius + 1 - window):
            length = result.shape[axis] - shift
            result = torch.maximum(result.narrow(axis, 0, length), result.narrow(axis, shift, length))
            window += shift
    return result


def erode(planes: torch.Tensor, radius: int) -> torch.Tensor:
    """`dilate` with the minimum, for values from 0 to 1."""
    return 1 - dilate(1 - planes, radius)


def ramp(values: torch.Tensor, low: float, high: float) -> torch.Tensor:
    """0 up to `low`, and 1 from `high` on."""
    return ((values - low) / (high - low)).clamp_(0, 1)
