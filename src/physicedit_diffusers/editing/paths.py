"""Checks on the paths that users give for images."""

import re
from os import PathLike, fspath

URL_START = re.compile(r"(https?|ftp|s3|gs|file):[/\\]+", re.IGNORECASE)  # `Path` collapses a URL's two slashes


def check_local_path(path: str | PathLike[str]) -> None:
    if match := URL_START.match(text := fspath(path)):
        url = f"{match[1]}://{text[match.end() :]}"
        raise ValueError(f"{url} is a URL, and only local files are supported. Download it, and give its path.")
