"""The transition queries and their two heads (section 3.3 of the paper)."""

from os import PathLike
from typing import Any, Self

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import nn

from ..formats import refuse_newer
from ..publishing import push_saved

MODEL_FORMAT = 1  # a LoRA and an adapter, for a base
COMPACT_FORMAT = 2  # a whole model in 8 bits

# The weight of the structure stream at a noise level; texture has the rest.
MIXINGS = {
    "linear": lambda sigma: sigma,  # equation 3
    "released": lambda sigma: ((sigma - 0.02) / 0.98).clamp(0, 1),  # 0 at the schedule's last step
    "switch": lambda sigma: (sigma >= 0.7).to(sigma.dtype),  # this and the next two: table 4
    "structure": torch.ones_like,
    "texture": torch.zeros_like,
}


class TransitionQueryAdapter(ModelMixin, ConfigMixin):
    """Turns the encoder's states at the transition queries into structure and texture features.

    Args:
        width: The encoder's hidden size.
        num_queries: K in the paper. 0 marks a model that was trained without queries.
        mixing: How the two streams are weighted by noise level; a key of `MIXINGS`.
        reasoning: Whether the model was trained with reasoning.
        shares_features: Whether the negative branch of guidance takes the positive one's features.
        format_version: Of the saved model that this adapter belongs to.
    """

    @register_to_config
    def __init__(
        self,
        *,  # diffusers forgets positional arguments when it reloads a config
        width: int = 3584,
        num_queries: int = 64,
        mixing: str = "linear",
        reasoning: bool = True,
        shares_features: bool = False,
        format_version: int = MODEL_FORMAT,
    ) -> None:
        super().__init__()
        refuse_newer("This PhysicEdit model", format_version, COMPACT_FORMAT)
        if mixing not in MIXINGS:
            raise ValueError(f"`mixing` must be one of {', '.join(MIXINGS)}, not {mixing!r}.")
        # An offset from the encoder's spare embedding rows, so that a checkpoint converts without its base.
        self.query_offset = nn.Parameter(torch.zeros(num_queries, width))
        if num_queries:
            self.structure_head, self.texture_head = (
                nn.Sequential(nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)) for _ in range(2)
            )

    def forward(self, query_states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (batch, K, width) states to the structure and the texture features, of the same shape."""
        return self.structure_head(query_states), self.texture_head(query_states)

    def structure_weight(self, sigma: torch.Tensor) -> torch.Tensor:
        return MIXINGS[self.config.mixing](sigma)

    def mix(self, structure: torch.Tensor, texture: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """Equation 3, at noise levels `sigma` in [0, 1], of shape () or (batch,)."""
        weight = self.structure_weight(sigma.to(structure.device, torch.float32)).reshape(-1, 1, 1)
        return (weight * structure + (1 - weight) * texture).to(structure.dtype)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | PathLike[str], **kwargs: Any) -> Self:
        """As in diffusers, but never from a pickle."""
        return super().from_pretrained(pretrained_model_name_or_path, **kwargs | {"use_safetensors": True})

    def push_to_hub(self, repo_id: str, private: bool = True, token: str | None = None, **commit: Any) -> str:
        """Upload what `save_pretrained` writes, as `physicedit publish` would."""
        return push_saved(self.save_pretrained, repo_id, private, token, **commit)
