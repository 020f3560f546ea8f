"""What is known of one edit."""

from dataclasses import dataclass

import torch

from ..images.sizes import Sources

Reasoning = bool | str | None  # `True` until it has been generated


@dataclass
class Edit:
    """One instruction on one set of photos. Encoding fills in the states and any generated reasoning."""

    sources: Sources
    instruction: str = ""
    reasoning: Reasoning = False
    states: torch.Tensor | None = None  # (tokens, width), before the heads
    negative_instruction: str | None = None  # None turns guidance off
    negative_states: torch.Tensor | None = None

    @property
    def branches(self) -> list[torch.Tensor]:
        """The states of the positive branch and, with guidance, of the negative one."""
        return [states for states in (self.states, self.negative_states) if states is not None]
