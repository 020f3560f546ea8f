"""What commands use unless they are told otherwise. `--help` imports this, so it stays light."""

DEFAULT_BASE = "Qwen/Qwen-Image-Edit-2509"
RELEASED_CHECKPOINT = "metazlb/PhysicEdit"
ATTEMPTS, MAX_ATTEMPTS = 3, 10  # at an edit that a critic checks
MAX_VARIANTS = 16
LIGHTNING_LORA = (
    "lightx2v/Qwen-Image-Lightning/Qwen-Image-Edit-2509/Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16.safetensors"
)
LIGHTNING_STEPS = 4
