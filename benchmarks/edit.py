"""Times one edit in stock diffusers, its compile and cache options, cache-dit and each preset, and the reasoning.

    python benchmarks/edit.py                                  # random weights: full size on a GPU, reduced on a CPU
    python benchmarks/edit.py --size 480 832 --images 2 --only stock exact fast
    python benchmarks/edit.py --base B --checkpoint C --image photo.jpg --prompt "Turn off the lamp"    # real weights

Each contender gets a process of its own and an empty compiler cache. It prepares with a short edit of another text
length, and is then timed on one whole call. A first edit takes the two together.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import numpy as np
import torch
from contenders import CONTENDERS, NEED_A_GPU
from diffusers import QwenImageEditPlusPipeline
from flops import TEXT_TOKENS, plain_flops
from PIL import Image
from real_shapes import FULL_DEPTH, FULL_ENCODER_DEPTH, random_checkpoint, random_components

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.editing.images.photos import open_photo

# With one token a byte, this has the real template's 64 tokens before the text and 5 after it.
BYTE_TEMPLATE = "<|im_start|>" + "." * 63 + "{}<|im_end|>.<|im_start|>.."


def now(job):
    if job.device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def load_parts(job, device):
    if job.base:
        base = QwenImageEditPlusPipeline.from_pretrained(job.base, dtype=job.dtype).to(device)
        return base.components, read_checkpoint(job.checkpoint)
    parts = random_components(job.depth, job.encoder_depth, device, job.dtype)
    return parts, random_checkpoint(parts["transformer"])


def photos(job):
    noise = np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    photo = open_photo(job.image or noise)
    return [photo.resize((job.width, job.height), Image.Resampling.BICUBIC)] * job.images


def prompts(pipe, job):
    """On random weights, texts that give every contender the same token counts."""
    if job.base:
        return {"prompt": job.prompt, "negative_prompt": " "}
    pipe.prompt_template_encode = BYTE_TEMPLATE
    image_tokens = 196 + 2
    added = 68 if isinstance(pipe, PhysicEditPipeline) else len("Picture 1: ") * (job.images == 1)
    positive, negative = ("x" * (tokens - image_tokens - 5 - added) for tokens in TEXT_TOKENS)
    return {"prompt": positive, "negative_prompt": negative}


def time_stages(pipe, job):
    seconds = defaultdict(float)
    model = pipe.text_encoder.model
    stages = {model.visual: "encoder", model.language_model: "encoder", pipe.transformer: "transformer"}
    for module, stage in (stages | {pipe.vae.encoder: "VAE", pipe.vae.decoder: "VAE"}).items():
        module.register_forward_pre_hook(lambda *_, s=stage: seconds.update({s: seconds[s] - now(job)}))
        module.register_forward_hook(lambda *_, s=stage: seconds.update({s: seconds[s] + now(job)}))
    return seconds


def measure(name, job):
    job.block_passes, job.notes = [], []
    parts, checkpoint = load_parts(job, "cpu" if name == "low-memory" else job.device)
    started = now(job)
    pipe, options = CONTENDERS[name](parts, checkpoint, job)
    del parts, checkpoint
    pipe.set_progress_bar_config(disable=True)
    call = {"image": photos(job), "height": job.height, "width": job.width, "num_inference_steps": job.steps}
    call |= prompts(pipe, job) | options
    pipe(**call | {"prompt": call["prompt"] + "again", "num_inference_steps": 2})
    warm_up = now(job) - started

    stages, latents = time_stages(pipe, job), []
    pipe.vae.post_quant_conv.register_forward_pre_hook(
        lambda _, inputs: latents.append(inputs[0].float().cpu().numpy())
    )
    job.block_passes.clear()
    if job.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    started = now(job)
    (image,) = pipe(**call, generator=torch.Generator().manual_seed(0), output_type="np").images
    seconds = now(job) - started
    peak = torch.cuda.max_memory_allocated() if job.device == "cuda" else resource.getrusage(0).ru_maxrss * 1024
    share = len(job.block_passes) / (2 * job.steps * pipe.transformer.config.num_layers)
    results = {"image": image, "latents": latents[0], "notes": job.notes, "depth": pipe.transformer.config.num_layers}
    return {"seconds": seconds, "warm-up": warm_up, "peak": peak, "passes": share, **stages, **results}


def difference(row, reference, job):
    """PSNR on real weights. A random VAE flattens every picture, so there it is the latents' relative error."""
    if row is reference:
        return ""
    if job.base:
        return f"{-10 * np.log10(np.mean((row['image'] - reference['image']) ** 2)):.1f} dB"
    return f"{np.linalg.norm(row['latents'] - reference['latents']) / np.linalg.norm(reference['latents']):.1%}"


def measure_reasoning(job):
    """Seconds for the same greedy tokens from transformers' `generate`, the default path and `exact`."""
    parts, _ = load_parts(job, job.device)
    pipe, images, count = PhysicEditPipeline(**parts, transition_adapter=None), photos(job), job.reasoning_tokens
    encoder = pipe.encoder()

    def generate():
        sight = encoder.look(pipe.prepare_sources(images).images)
        ids = torch.tensor([encoder.layout.reasoning_request(sight.lengths, job.prompt)])
        inputs = {"input_ids": ids, "pixel_values": sight.patches, "image_grid_thw": sight.grids}
        inputs["mm_token_type_ids"] = (ids == encoder.layout.image_token).int()
        inputs = {name: value.to(job.device) for name, value in inputs.items()}
        pipe.text_encoder.generate(**inputs, max_new_tokens=count, do_sample=False, repetition_penalty=1.0)

    seconds = {}
    for name in ("generate", "default", "exact"):
        if name == "exact":
            pipe.optimize()
        for _ in range(2):
            started = now(job)
            generate() if name == "generate" else pipe.reason(images, job.prompt, max_reasoning_tokens=count)
            seconds[name] = now(job) - started
    return seconds


def product_rate(job):
    """FLOP/s of a large product, which sets the floor."""
    left, right = (torch.randn(rows, 3072, device=job.device, dtype=job.dtype) for rows in (job.rate_rows, 12288))
    times = []
    for _ in range(8):
        started = now(job)
        torch.nn.functional.linear(left, right)
        times.append(now(job) - started)
    return 2 * job.rate_rows * 12288 * 3072 / min(times)


def print_table(results, job):
    tokens, rate = job.height * job.width // 16**2, product_rate(job)
    first = next(iter(results.values()))
    floor = plain_flops(first["depth"], job.steps, tokens, tokens * job.images) / rate
    plain = "exact" if job.base else "default"
    print(f"\nFloor: {floor:.1f} s at {rate / 1e12:.2f} TFLOP/s. Error is against `stock` for peers, else `{plain}`.\n")
    print("| | s | × the first | Encoder | Transformer | VAE | Blocks run | Floor ÷ s | Preparing | Peak GB | Error |")
    print("|---|" + "---:|" * 10)
    for name, row in results.items():
        reference = results.get("stock" if name.startswith("stock") else plain, row)
        cells = [f"{row['seconds']:.1f}", f"{first['seconds'] / row['seconds']:.2f}"]
        cells += [f"{row[stage]:.2f}" for stage in ("encoder", "transformer", "VAE")]
        cells += [f"{row['passes']:.0%}", f"{floor / row['seconds']:.0%}", f"{row['warm-up']:.0f}"]
        cells += [
            f"{row['peak'] / 1e9:.1f}",
            "" if name in ("lightning", "fast-third", "fast-regions") else difference(row, reference, job),
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    print(*(f"\n{name}: {note}" for name, row in results.items() for note in row["notes"]))


def in_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def parse_arguments():
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=[*CONTENDERS, "reasoning"])
    parser.add_argument("--size", nargs=2, type=int, default=[1024 if gpu else 256] * 2, metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--images", type=int, default=1)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--depth", type=int, default=FULL_DEPTH if gpu else 2)
    parser.add_argument("--encoder-depth", type=int, default=FULL_ENCODER_DEPTH if gpu else 2)
    parser.add_argument("--reasoning-tokens", type=int, default=200 if gpu else 50)
    has_bf16 = gpu or torch.cpu.get_capabilities().get("avx512_bf16")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16" if has_bf16 else "float32")
    parser.add_argument("--base", help="time real weights; `fast` then uses its own adaptive schedule")
    parser.add_argument("--checkpoint", default="metazlb/PhysicEdit")
    parser.add_argument("--image")
    parser.add_argument("--prompt", default="Turn off the lamp")
    job = parser.parse_args()
    job.dtype = getattr(torch, job.dtype)
    (job.height, job.width), job.device, job.rate_rows = job.size, "cuda" if gpu else "cpu", 8192 if gpu else 1024
    absent = [*(() if gpu else NEED_A_GPU), *(() if find_spec("cache_dit") else ["stock-cache-dit"])]
    job.only = job.only or [name for name in [*CONTENDERS, "reasoning"] if name not in absent]
    return job


if __name__ == "__main__":
    job, results = parse_arguments(), {}
    hardware = torch.cuda.get_device_name() if job.device == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}, torch {torch.__version__}, {job.dtype}, {job.width}×{job.height}, {job.steps} steps")
    for name in (name for name in job.only if name in CONTENDERS):
        try:
            results[name] = in_new_process(measure, name, job)
            print(f"{name}: {results[name]['seconds']:.1f} s", flush=True)
        except (RuntimeError, MemoryError) as error:  # out of memory on the GPU, or killed for it on the host
            print(f"{name} failed: {str(error).splitlines()[0]}", flush=True)
    if results:
        print_table(results, job)
    if "reasoning" in job.only:
        seconds = in_new_process(measure_reasoning, job)
        print(f"\nReasoning, {job.reasoning_tokens} tokens:", ", ".join(f"{k} {v:.2f} s" for k, v in seconds.items()))
