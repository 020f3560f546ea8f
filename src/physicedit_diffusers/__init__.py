"""Physics-aware image editing: an independent implementation of PhysicEdit (arXiv 2602.21778)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .critic import Critic as Critic  # not in `__all__`, since it needs an extra
    from .editing.images.change_map import compute_change_map
    from .editing.images.transfer import transfer_edit
    from .editing.method.adapter import TransitionQueryAdapter
    from .editing.pipeline import PhysicEditPipeline

__version__ = "0.3.0"
__all__ = ["PhysicEditPipeline", "TransitionQueryAdapter", "compute_change_map", "transfer_edit"]

_HOMES = {
    "Critic": ".critic",
    "PhysicEditPipeline": ".editing.pipeline",
    "TransitionQueryAdapter": ".editing.method.adapter",
    "compute_change_map": ".editing.images.change_map",
    "transfer_edit": ".editing.images.transfer",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `physicedit --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
