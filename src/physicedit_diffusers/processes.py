"""This process's place among those that `accelerate launch` has started."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    processes: int = 1
    device: str | None = None  # its own GPU, where there are several
    part: Callable[[], None] = lambda: None  # waits for the others, and leaves the group


def join_processes() -> Place:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:  # a lone process is spared the import of torch
        return Place()
    import torch
    from accelerate import PartialState

    # Processes can finish days apart, and torch would give up after minutes.
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(days=20))

    def part() -> None:
        state.wait_for_everyone()
        state.destroy_process_group()

    return Place(
        state.process_index, state.num_processes, str(state.device) if torch.cuda.is_available() else None, part
    )
