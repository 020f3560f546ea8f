"""A grayscale map of where a result differs from its photo, for use as a layer mask."""

import math

from PIL import Image

from .changes import find_changes
from .filters import as_image, as_planes
from .photos import Photo, open_photo
from .sizes import resize

MAX_ANALYSIS_PIXELS = 1024**2


def compute_change_map(photo: Photo, result: Photo) -> Image.Image:
    """An image of mode `L` and of the result's size: white where `result` changes `photo`, and black elsewhere.

    It tolerates the noise of a JPEG or WebP file. An edit of the whole frame gives a white map.
    """
    before, after = open_photo(photo), open_photo(result)
    scale = min(1, math.sqrt(MAX_ANALYSIS_PIXELS / math.prod(after.size)))
    size = math.ceil(scale * after.width), math.ceil(scale * after.height)
    changes = find_changes(as_planes(resize(before, size)), as_planes(resize(after, size)))
    if changes is None:
        return Image.new("L", after.size, 255)
    return as_image(255 * changes.mask).resize(after.size, Image.Resampling.BILINEAR)
