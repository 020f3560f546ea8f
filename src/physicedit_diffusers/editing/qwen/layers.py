"""Other layers for a model that another pipeline may share."""

from collections.abc import Callable

from torch import nn

from ..compat import twin


def rewritten(module: nn.Module, replace: Callable[[nn.Module], nn.Module | None]) -> nn.Module:
    """A view of `module` in which `replace` gives the layers that differ, or `None`. `module` stays as it is."""
    if (replacement := replace(module)) is not None:
        return replacement
    view = twin(module)
    for name, child in module.named_children():
        view.add_module(name, rewritten(child, replace))
    return view
