"""What a run tells its user."""

import sys

from accelerate import PartialState
from tqdm import tqdm

from ..terminal import say


def announce(text: str) -> None:
    """Once for all processes, and above the progress bar."""
    if PartialState().is_main_process:
        with tqdm.external_write_mode(sys.stderr):
            say(text)
