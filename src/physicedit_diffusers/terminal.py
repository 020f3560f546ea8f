"""Text from files and models, shown on a terminal that it cannot give commands to."""

import re
import sys

# Control codes but tab and line feed, overrides of the writing direction, and the undecodable bytes of a file name.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """With each control code spelt out, as in `\\x1b`."""
    return UNPRINTABLE.sub(lambda code: ascii(code[0])[1:-1], str(text).replace("\r\n", "\n"))


def say(text: object, end: str = "\n") -> None:
    """Print to standard error."""
    print(printable(text) + end, end="", file=sys.stderr, flush=True)
