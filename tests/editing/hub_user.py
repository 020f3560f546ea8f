"""A user without this package: loads exports through diffusers alone, and saves what each way of loading computes."""

import json
import sys
from pathlib import Path

sys.modules["physicedit_diffusers"] = None  # importing it now fails

import torch  # noqa: E402
from diffusers import AutoModel, DiffusionPipeline, QwenImageTransformer2DModel  # noqa: E402
from PIL import Image  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

work = Path(sys.argv[1])
base, export = str(work / "base"), str(work / "export")
call = json.loads((work / "call.json").read_text())
seed, latents, facts = call.pop("seed"), {}, {}


def load(*args, **kwargs):
    return DiffusionPipeline.from_pretrained(*args, trust_remote_code=True, **{"dtype": torch.float32} | kwargs)


def record(name, pipe):
    generator = torch.Generator().manual_seed(seed)
    latents[name] = pipe(Image.open(work / "photo.png"), generator=generator, output_type="latent", **call).images
    return pipe


def failure(*args, **kwargs):
    try:
        load(*args, **kwargs)
    except (ValueError, OSError) as error:
        return str(error)
    return "no error"


record("A folder", load(base, custom_pipeline=export, physicedit=export))
record("A folder, unnamed", load(base, custom_pipeline=export))
record("B folder", load(export))
record("A hub, revision", load("owner/base", custom_pipeline="owner/moved", custom_revision="v1"))
record("B hub, revision", load("owner/moved", revision="v1"))
record("B hub", load("owner/export")).save_pretrained(work / "resaved", base=base)
record("saved by the Hub code", load(str(work / "resaved")))
pipe = record("A hub", load("owner/base", custom_pipeline="owner/export"))
pipe.optimize("fast", compile=False, step_threshold=1e-9, source_interval=1, guidance_interval=1)
load("owner/base", custom_pipeline="owner/export")  # runs the module again
record("optimized", pipe)

if sys.argv[2] == "all":
    from diffusers import PipelineQuantizationConfig, TorchAoConfig
    from torchao.quantization import Int8WeightOnlyConfig

    quantise = PipelineQuantizationConfig(quant_mapping={"transformer": TorchAoConfig(Int8WeightOnlyConfig(version=2))})
    for name, (source, options) in {
        "A": ("owner/base", {"custom_pipeline": "owner/export"}),
        "B": ("owner/export", {}),
    }.items():
        pipe = load(source, dtype=torch.bfloat16, device_map="cpu", quantization_config=quantise, **options)
        parts = (pipe.vae, pipe.text_encoder, pipe.transformer, pipe.transition_adapter)
        facts[f"{name} dtypes"] = sorted({str(part.dtype) for part in parts})
        facts[f"{name} quantised"] = pipe.transformer.is_quantized
        own = QwenImageTransformer2DModel.from_pretrained(base, subfolder="transformer")
        pipe = load(source, transformer=own, **options)
        facts[f"{name} own transformer"] = pipe.transformer is own and "physicedit" in own.peft_config
    facts["adapter"] = type(AutoModel.from_pretrained(export, subfolder="transition_adapter", trust_remote_code=True))
    for fault in ("truncated", "newer"):
        facts[f"A {fault}"] = failure(base, custom_pipeline=str(work / fault))
        facts[f"B {fault}"] = failure(str(work / fault))
    facts["A wrong base"] = failure(str(work / "deeper"), custom_pipeline=export)
    facts["B wrong base"] = failure(export, base_model=str(work / "deeper"))

save_file({name: value.contiguous() for name, value in latents.items()}, work / "latents.safetensors")
(work / "facts.json").write_text(json.dumps(facts, default=str))
