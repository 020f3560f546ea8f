"""Times training steps beside a plain diffusers and peft loop, on random weights of the real widths.

    python benchmarks/training.py                             # full size on a GPU, reduced on a CPU
    python benchmarks/training.py --source-resolution 1024    # the authors' token counts
    python benchmarks/training.py --count                     # memory and operations at full size, from shapes alone

Each contender gets a process of its own. A GPU's times are wall-clock, and a CPU's are the process's CPU time.
"""

import argparse
import io
import itertools
import tempfile
import time

import numpy as np
import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKLQwenImage, QwenImageEditPlusPipeline, QwenImageTransformer2DModel
from edit import BYTE_TEMPLATE, in_new_process
from flops import WIDTH
from peft import LoraConfig
from PIL import Image
from real_shapes import FULL_DEPTH, FULL_ENCODER_DEPTH, random_components, real_encoder_config
from torch.nn.functional import mse_loss
from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel, Qwen2_5_VLModel

from physicedit_diffusers import PhysicEditPipeline, TransitionQueryAdapter
from physicedit_diffusers.editing.images.sizes import fit_area
from physicedit_diffusers.editing.qwen.lora import LORA_MODULES
from physicedit_diffusers.sandbox.wiring import control_tokenizer
from physicedit_diffusers.training.config import TeacherConfig, TrainConfig
from physicedit_diffusers.training.features import FrozenEncoders
from physicedit_diffusers.training.model import build_model
from physicedit_diffusers.training.rows import Position, Row
from physicedit_diffusers.training.teacher import Teacher
from physicedit_diffusers.training.trainer import Trainer, start_accelerator

TEXT_TOKENS = 550
INSTRUCTION = "x" * (TEXT_TOKENS - 198 - 68 - 5)  # less the image's tokens, the queries' and the template's tail
RECIPES = {
    "default": {},
    "cached": {"cache": True},
    "tuned": {"cache": True, "gradient_checkpointing": 0.85, "compile": True},
    "24gb": {"quantize": True, "rank": 8},
}
NF4_BITS = 4.127  # with the scales
SAVED_WIDTHS = 23  # a block's activations that wait for the backward pass, for each token


def clip_files(job):
    """A source, a target and six keyframes, as JPEG."""
    files = []
    for frame in np.random.default_rng(0).integers(0, 256, (8, job.height // 8, job.width // 8, 3), dtype=np.uint8):
        Image.fromarray(frame).resize((job.width, job.height)).save(buffer := io.BytesIO(), "JPEG", quality=95)
        files.append(buffer.getvalue())
    return files


def random_dino(depth):
    config = Dinov2WithRegistersConfig(patch_size=14, image_size=518, num_hidden_layers=max(1, depth // 5))
    return Dinov2WithRegistersModel(config).bfloat16().eval().requires_grad_(False)


def our_steps(parts, job, cache=None, **recipe):
    """Yields, for each step, the seconds that it waited for data."""
    common = {"dataset": "", "output": job.scratch, "trackers": [], "source_resolution": job.source_resolution}
    accelerator, config = start_accelerator(
        TrainConfig(precision="bf16", cache=cache and job.scratch, **common | recipe)
    )
    pipe, dino = PhysicEditPipeline(**parts, transition_adapter=None), random_dino(job.depth)
    pipe.prompt_template_encode = BYTE_TEMPLATE
    model = build_model(pipe, dino, config, accelerator.device)
    trainer = Trainer(accelerator, model, FrozenEncoders(pipe, dino, config), config)
    row = Row(INSTRUCTION, "", [{"bytes": file} for file in clip_files(job)])
    if cache:
        trainer.batcher.batches([trainer.batcher.load(row)], 0)
    loaded = trainer.batcher.load_ahead(itertools.repeat(([row], Position())))
    for step in itertools.count():
        began = time.perf_counter()
        rows, _ = next(loaded)
        waited = time.perf_counter() - began
        trainer.step(rows, step, config.learning_rate)
        yield waited


def plain_steps(parts, job):
    """The paper's recipe on stock parts. As in the authors' code, weights and optimiser are bfloat16."""
    pipe, place = QwenImageEditPlusPipeline(**parts), (job.device, torch.bfloat16)
    transformer, encoder, vae = pipe.transformer, pipe.text_encoder.model, pipe.vae.requires_grad_(False)
    transformer.add_adapter(LoraConfig(r=128, lora_alpha=128, target_modules=list(LORA_MODULES)))
    transformer.enable_gradient_checkpointing()
    trained = torch.nn.ModuleList([TransitionQueryAdapter(), Teacher(768, 64, 64, 3584, TeacherConfig())]).to(*place)
    (adapter, teacher), dino, files = trained, random_dino(job.depth).to(job.device), clip_files(job)
    optimizer = torch.optim.AdamW([p for p in (*transformer.parameters(), *trained.parameters()) if p.requires_grad])
    source_size = fit_area((job.width, job.height), job.source_resolution**2) if job.source_resolution else None
    text = BYTE_TEMPLATE.format(f"<|vision_start|><|image_pad|><|vision_end|>{INSTRUCTION}{'q' * 68}")

    def pixels(images):
        return pipe.image_processor.preprocess(images).to(*place)

    def encode(image):
        planes = vae.encode(pixels(image)[:, :, None]).latent_dist.mode()
        return pipe._pack_latents(planes, 1, 16, *planes.shape[-2:])

    while True:
        source, target, *keyframes = (Image.open(io.BytesIO(file)).convert("RGB") for file in files)
        source = source.resize(source_size or source.size)
        clean, source_latents, texture = encode(target), encode(source), torch.cat(list(map(encode, keyframes)))
        structure = dino(pixels([frame.resize((224, 224)) for frame in (source, *keyframes)])).last_hidden_state[:, 5:]
        targets = teacher.structure(structure[None, 1:], structure[:1]), teacher.texture(texture[None], source_latents)

        seen = source.resize(fit_area(source.size, 384**2))
        inputs = pipe.processor(text=[text], images=[seen], return_tensors="pt").to(job.device)
        embeddings = encoder.get_input_embeddings()(inputs["input_ids"])
        embeddings[:, -71:-7] += adapter.query_offset
        states = encoder(**inputs, inputs_embeds=embeddings, use_cache=False).last_hidden_state[:, 64:]
        sigma, noise = torch.rand(1).to(*place), torch.randn_like(clean)
        structure_loss, texture_loss = map(mse_loss, adapter(states[:, -71:-7]), (each.detach() for each in targets))
        condition = states.detach().clone()
        condition[:, -71:-7] = adapter.mix(*targets, sigma)

        grids = [[(1, image.height // 16, image.width // 16) for image in (target, source)]]
        tokens = torch.cat([(1 - sigma) * clean + sigma * noise, source_latents], dim=1)
        velocity = transformer(tokens, condition, timestep=sigma, img_shapes=grids).sample[:, : clean.shape[1]]
        (mse_loss(velocity, noise - clean) + sigma * structure_loss + (1 - sigma) * texture_loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        yield 0


def measure(name, job):
    def now():
        return (torch.cuda.synchronize() or time.perf_counter()) if job.device == "cuda" else time.process_time()

    parts = random_components(job.depth, job.encoder_depth, "cpu" if name == "24gb" else job.device, torch.bfloat16)
    with tempfile.TemporaryDirectory() as job.scratch:
        steps = plain_steps(parts, job) if name == "plain" else our_steps(parts, job, **RECIPES[name])
        list(itertools.islice(steps, job.warm_up))
        began, wall_began = now(), time.perf_counter()
        waited = sum(itertools.islice(steps, job.steps))
        seconds, share = (now() - began) / job.steps, waited / (time.perf_counter() - wall_began)
        steps.close()
    return seconds, share, f"{torch.cuda.max_memory_reserved() / 1e9:.1f}" if job.device == "cuda" else ""


def count(job):
    """What a GPU holds at the end of the forward pass, and the transformer's operations for one sample."""

    def size(*modules):
        return sum(weight.numel() for module in modules for weight in module.parameters())

    with init_empty_weights():
        transformer, encoder = (
            QwenImageTransformer2DModel(),
            Qwen2_5_VLModel(real_encoder_config(control_tokenizer(), 28)),
        )
        frozen = size(transformer, encoder, AutoencoderKLQwenImage(), random_dino(FULL_DEPTH))
        heads = size(TransitionQueryAdapter(), Teacher(768, 64, 64, 3584, TeacherConfig()))
    layers = [transformer.transformer_blocks[0].get_submodule(name) for name in LORA_MODULES]
    lora_per_rank = FULL_DEPTH * sum(layer.in_features + layer.out_features for layer in layers)
    quantised = size(transformer.transformer_blocks, encoder.language_model.layers)
    small_saving = quantised * (2 - NF4_BITS / 8) + 2 * size(encoder.get_input_embeddings())
    source = fit_area((832, 480), job.source_resolution**2) if job.source_resolution else (832, 480)
    tokens = TEXT_TOKENS + (832 * 480 + source[0] * source[1]) // 16**2
    print(f"{tokens} tokens. GB:\n\n| | Frozen | Trained | Activations | Sum | TFLOP |\n|---|---:|---:|---:|---:|---:|")
    for name, rank, optimizer_bytes, recomputed, gpus in (
        ("default", 128, 2, 1, 1),
        ("optimizer_bits: 32", 128, 8, 1, 1),
        ("gradient_checkpointing: 0.85", 128, 2, 0.85, 1),
        ("24gb", 8, 2, 1, 1),
        ("multi_node, 16 GPUs", 128, 8, 0, 16),
    ):
        saving = small_saving if name == "24gb" else 2 * size(transformer) * (1 - 1 / gpus)
        trained = (heads + rank * lora_per_rank) * (4 + 4 + optimizer_bytes) / gpus + 2 * heads  # and bf16 copies
        whole_blocks = max(1, FULL_DEPTH * (1 - recomputed))
        block = SAVED_WIDTHS * tokens * WIDTH + rank * lora_per_rank / FULL_DEPTH
        parts = [2 * frozen - saving, trained, 2 * (whole_blocks * block + recomputed * FULL_DEPTH * tokens * WIDTH)]
        products, attention, lora = 24 * WIDTH**2 * tokens, 4 * WIDTH * tokens**2, 2 * 13 * WIDTH * rank * tokens
        flops = (2 + recomputed) * products + (3.5 + recomputed) * attention + (3 + recomputed) * lora
        cells = " | ".join(f"{part / 1e9:.1f}" for part in (*parts, sum(parts)))
        print(f"| {name} | {cells} | {FULL_DEPTH * flops / 1e12:.0f} |")


def parse_arguments():
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    usual = list(RECIPES) if gpu else ["default", "cached"]
    parser.add_argument("--only", nargs="*", choices=["plain", *RECIPES], default=["plain", *usual])
    parser.add_argument("--size", nargs=2, type=int, default=[480, 832] if gpu else [240, 416], metavar=("H", "W"))
    parser.add_argument("--source-resolution", type=int)
    parser.add_argument("--steps", type=int, default=20 if gpu else 2)
    parser.add_argument("--depth", type=int, default=FULL_DEPTH if gpu else 2)
    parser.add_argument("--encoder-depth", type=int, default=FULL_ENCODER_DEPTH if gpu else 1)
    parser.add_argument("--count", action="store_true")
    job = parser.parse_args()
    (job.height, job.width), job.device, job.warm_up = job.size, "cuda" if gpu else "cpu", 3 if gpu else 1
    return job


def compare(job):
    hardware = torch.cuda.get_device_name() if job.device == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}, torch {torch.__version__}, {job.width}×{job.height}, {job.depth} blocks\n")
    print("| | s a sample | × the first | Waiting for data | Peak GPU GB |\n|---|---:|---:|---:|---:|")
    first = None
    for name in job.only:
        seconds, share, peak = in_new_process(measure, name, job)
        first, waiting = first or seconds, "" if name == "plain" else f"{share:.1%}"
        print(f"| {name} | {seconds:.2f} | {first / seconds:.2f} | {waiting} | {peak} |", flush=True)


if __name__ == "__main__":
    arguments = parse_arguments()
    (count if arguments.count else compare)(arguments)
