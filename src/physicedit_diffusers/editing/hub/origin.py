"""What the running `DiffusionPipeline.from_pretrained` was asked for.

diffusers hands a custom pipeline's constructor its components and nothing else: not the repo that the code came from,
nor the token, dtype or quantisation. To honour those, this reads them from the caller.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..compat import commit_of_this_code, loading_call
from ..defaults import RESOLUTIONS
from .contents import ADAPTER_FOLDER
from .sources import HUB_OPTIONS

MODEL_OPTIONS = (
    *("dtype", "device_map", "max_memory", "quantization_config"),
    *("disable_mmap", "low_cpu_mem_usage", "offload_folder", "use_safetensors"),
)
PLACES = ("pretrained_model_name_or_path", "cached_folder", "custom_pipeline", "custom_revision")


@dataclass
class Origin:
    checkpoint: str | None = None  # a folder or a Hub id
    revision: str | None = None
    hub_options: dict[str, Any] = field(default_factory=dict)
    model_options: dict[str, Any] = field(default_factory=dict)
    own_components: dict[str, object] = field(default_factory=dict)
    from_the_index: set[str] = field(default_factory=set)  # resolutions that the caller has not passed


def find_origin() -> Origin:
    call = loading_call([*PLACES, *HUB_OPTIONS, *MODEL_OPTIONS, "passed_class_obj", "passed_pipe_kwargs"])
    if call is None:
        return Origin()
    hub_options, model_options = (
        {name: call[name] for name in names if call[name] is not None} for names in (HUB_OPTIONS, MODEL_OPTIONS)
    )
    places = [call[name] and str(call[name]) for name in PLACES]
    from_the_index = RESOLUTIONS.keys() - call["passed_pipe_kwargs"]
    return Origin(*_checkpoint_of(*places), hub_options, model_options, call["passed_class_obj"], from_the_index)


def _checkpoint_of(
    asked: str, cached_folder: str, custom_pipeline: str | None, custom_revision: str | None
) -> tuple[str | None, str | None]:
    if Path(cached_folder, ADAPTER_FOLDER).is_dir():  # from_pretrained(REPO)
        return asked, None if Path(asked).is_dir() else Path(cached_folder).name
    if custom_pipeline is None:
        return None, None
    code = Path(custom_pipeline)  # from_pretrained(BASE, custom_pipeline=REPO)
    if code.exists():
        folder = code if code.is_dir() else code.parent
        return str(folder) if (folder / ADAPTER_FOLDER).is_dir() else None, None
    return custom_pipeline, commit_of_this_code() or custom_revision  # the weights must belong to this code
