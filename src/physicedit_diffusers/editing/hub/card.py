"""The model card of an exported repo."""

from pathlib import Path

from huggingface_hub import ModelCardData

from ..defaults import RESOLUTIONS
from ..publishing import REPO_PLACEHOLDER
from .checkpoint import Checkpoint

CARD_TEXT = """\
---
{metadata}
---

# PhysicEdit

Physics-aware image editing: turn off a lamp or put a straw in a glass, and the shadows and the refraction follow.
This repo holds a transition-query adapter, the pipeline's code, and {weights}. It was written by
physicedit-diffusers, an independent implementation of the paper cited below.

{variant}

## Usage

```bash
pip install "diffusers>=0.44" "transformers>=5.17" torch torchvision accelerate peft{more_packages}
```

```python
import torch
from diffusers import DiffusionPipeline

pipe = DiffusionPipeline.from_pretrained(
    {arguments}, trust_remote_code=True, dtype=torch.bfloat16
).to("cuda")
out = pipe(image="photo.jpg", prompt="Turn off the lamp")
out.images[0].save("edited.png")
print(out.reasoning[0])
```

`trust_remote_code=True` runs `pipeline.py` from this repo: read it, and pin a revision.
`pipe.optimize("int8")` or `"fast"` makes edits faster. Only training reads a `teacher/` folder.

## Limits

- The model predicts how a change looks. It does not simulate physics, and its reasoning can be wrong.
- The method assumes a fixed camera, and the paper's training clips were made by a video model.
- An edit is computed at the area of {side} × {side} pixels. With the Qwen base it needs {size}.

## Misuse

Believable edits can mislead. Do not pass results off as evidence or as unedited photos, and do not edit people without
their consent. Mark results as AI-edited where you share them.

## Licence

The code is Apache-2.0. The weights keep the terms of the base and of the checkpoint and data that they came from.

## Citation

```bibtex
@article{{zhao2026physicedit,
  title   = {{From Statics to Dynamics: Physics-Aware Image Editing with Latent Transition Priors}},
  author  = {{Zhao, Liangbing and Zhuo, Le and Paul, Sayak and Li, Hongsheng and Elhoseiny, Mohamed}},
  journal = {{arXiv preprint arXiv:2602.21778}},
  year    = {{2026}}
}}
```
"""


def model_card(base: str | None, checkpoint: Checkpoint) -> str:
    """`base` is `None` for a repo that holds its own."""
    adapter, is_compact = checkpoint.adapter, bool(checkpoint.compact)
    on_hub = base is not None and not Path(base).is_absolute()
    metadata = ModelCardData(
        base_model=base if on_hub else None,
        license="apache-2.0",
        library_name="diffusers",
        pipeline_tag="image-to-image",
        tags=["physicedit", "image-editing", "lora"],
    )
    queries, mixing = adapter.config.num_queries, adapter.config.mixing
    base_note = f"for the base `{base}`" if on_hub else "for a base in a local folder" if base else "with its base"
    return CARD_TEXT.format(
        metadata=metadata.to_yaml(),
        weights="the whole model in 8 bits, with the LoRA merged" if is_compact else f"a LoRA {base_note}",
        more_packages=" comfy-kitchen" if is_compact else "",
        side=(RESOLUTIONS | checkpoint.resolutions)["working_resolution"],
        size="25 GB of weights" if is_compact else "57 GB of weights in bfloat16",
        variant=(f"It has {queries} queries with `{mixing}` mixing" if queries else "It has no queries")
        + f", and was trained {'with' if adapter.config.reasoning else 'without'} reasoning.",
        arguments=f'"{base}", custom_pipeline="{REPO_PLACEHOLDER}"' if on_hub else f'"{REPO_PLACEHOLDER}"',
    )
