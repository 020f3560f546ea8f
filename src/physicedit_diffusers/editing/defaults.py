"""What an edit uses unless it is told otherwise. `--help` imports this, so it imports nothing."""

STEPS = 40
GUIDANCE = 4.0
MAX_REASONING_TOKENS = 1000
MAX_SEQUENCE_LENGTH = 2048
# Sides of the areas that the transformer edits and the vision tower sees, unless a base states its own.
RESOLUTIONS = {"working_resolution": 1024, "vision_resolution": 384}
PRESETS = ("exact", "int8", "fp8", "fast")
MIN_RESOLUTION, MAX_RESOLUTION = 32, 4096  # sides of squares with the smallest and the largest working area
