"""Random weights say nothing about which steps an adaptive method computes. These are typical of the sandbox's 40."""

import math

from physicedit_diffusers.editing.speed.forecast import Forecast

PEER_WARMUP = 0.15  # with every third step after it, as many as SeaCache's default computes
PART_OF_THE_FRAME = (0, 1, 3, 6, 10, 14, 20, 26, 32, 36, 39)
WHOLE_FRAME = (0, 1, 3, 5, 8, 11, 15, 20, 25, 30, 34, 37, 39)


def peer_steps(steps):
    warmup = round(PEER_WARMUP * steps)
    return {*range(warmup), *range(warmup + 2, steps, 3)}


def fast_steps(steps, third):
    return {round(step * (steps - 1) / 39) for step in (PART_OF_THE_FRAME if third else WHOLE_FRAME)}


def compute_only(steps):
    """Have `fast` compute these steps, for the rest of this process."""
    Forecast.error = lambda self, computed_step, next_computed_step: math.inf if next_computed_step - 1 in steps else 0
