"""What a machine has: its device, and the memory and disk that this process may really use."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

GB, GIB = 10**9, 2**30
DESKTOP_BYTES = 1.2 * GB  # what a CUDA context and a desktop take of a card
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Machine:
    device: torch.device
    ram: float  # bytes, within any limit of a container or a job
    gpu_memory: float | None = None  # free bytes; None where the device is the CPU
    name: str = "the CPU"
    gpu_fault: str | None = None  # why a GPU that is there goes unused
    processes: int = 1  # that share the RAM

    @classmethod
    def detect(cls, device: str | torch.device | None = None) -> "Machine":
        try:
            chosen = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
            torch.ones(1, device=chosen).add(1)  # a card that this build of torch has no kernels for fails only here
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"The device {device or 'found'} cannot be used: {str(error).splitlines()[0]}") from error
        ram = min(psutil.virtual_memory().total, *memory_limits(), float("inf"))
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if chosen.type == "cpu":
            return cls(chosen, ram, gpu_fault=None if device else unusable_gpu(), processes=processes)
        if chosen.type == "mps":
            return cls(chosen, ram, torch.mps.recommended_max_memory(), "the Mac's GPU")
        module = torch.get_device_module(chosen)
        return cls(chosen, ram, module.mem_get_info(chosen)[0], module.get_device_name(chosen), processes=processes)

    @classmethod
    def described(cls, gpu_gigabytes: float, ram_gigabytes: float) -> "Machine":
        """By the sizes that cards and RAM are sold by. 0 means no GPU."""
        if not gpu_gigabytes:
            return cls(torch.device("cpu"), ram_gigabytes * GIB)
        free = max(gpu_gigabytes * GIB - DESKTOP_BYTES, 0)
        return cls(torch.device("cuda"), ram_gigabytes * GIB, free, f"a {gpu_gigabytes:g} GB card")

    def __str__(self) -> str:
        free = "" if self.gpu_memory is None else f"{self.gpu_memory / GB:.1f} GB free, "
        return f"{self.name} ({free}{self.ram / GB:.0f} GB of RAM)"


def free_ram() -> float:
    """What this process can still take. Mapped weights give way, so they count as free."""
    own = psutil.Process().memory_info()
    private = own.rss - getattr(own, "shared", 0)
    return min(psutil.virtual_memory().available, *(limit - private for limit in memory_limits()), float("inf"))


def memory_limits() -> Iterator[int]:
    """Of Slurm, and of this process's control group and those above it, in both of Linux's versions."""
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        yield megabytes * 2**20
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            file = CGROUPS / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


def unusable_gpu() -> str | None:
    """Names an NVIDIA card that torch cannot use, unless it has been hidden on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    card = "An NVIDIA GPU" if torch.cuda.device_count() else ""
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        if answer.returncode == 0 and answer.stdout.strip():
            card = answer.stdout.splitlines()[0].replace(", ", " with driver ")
    if not card:
        return None
    if torch.version.cuda is None:
        return f"{card} cannot be used, because torch {torch.__version__} is a build without CUDA."
    return (
        f"{card} cannot be used by torch {torch.__version__}, which needs a driver for CUDA {torch.version.cuda}. "
        "Update the driver, or install a build of torch for an older CUDA."
    )


def disk_lack(needs: dict[Path, float]) -> str | None:
    """Says which disk cannot take the bytes that are to be written in these folders."""
    by_disk: dict[int, tuple[Path, float]] = {}
    for folder, size in needs.items():
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        first, total = by_disk.get(existing.stat().st_dev, (existing, 0))
        by_disk[existing.stat().st_dev] = first, total + size
    for folder, size in by_disk.values():
        if size > (free := shutil.disk_usage(folder).free):
            return f"{size / GB:.1f} GB of disk at {folder}, which has {free / GB:.1f} GB free"
    return None
