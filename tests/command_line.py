"""Runs `physicedit` in this process, which saves importing torch again."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from physicedit_diffusers.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with mock.patch("sys.argv", ["physicedit", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    if isinstance(status, str):
        return Result(1, out.getvalue(), err.getvalue() + status)
    return Result(status, out.getvalue(), err.getvalue())
