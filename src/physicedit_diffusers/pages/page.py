"""Writing a page, and the folder of files beside it. Both open from disk, wherever they are copied."""

import base64
import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from ..atomic import atomic_path, write_text
from .collection import Collection, link_to

MARKER = ".physicedit-page"
PAGE_SIGNATURE = b'<script type="application/json" id="collection-index">'  # in base.html.jinja
MEDIA_TYPES = {".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".webp": "image/webp"}


def check_replaceable(path: Path) -> None:
    """Refuse an existing file that `Page` did not write."""
    if path.exists() and (content := path.read_bytes()) and PAGE_SIGNATURE not in content:
        raise FileExistsError(f"{path} exists and is no earlier report. Move it, or choose another name.")


class Page:
    """`NAME.html` and `NAME_files/`, or with `single_file` only the first. Threads may add files side by side.

    Templates are looked up in `package`, and then among the shared parts.
    """

    def __init__(self, path: Path, package: str, single_file: bool = False) -> None:
        self.path, self.single_file = path, single_file
        self.folder = path.with_name(f"{path.stem}_files")
        self._added = {MARKER}
        loaders = [jinja2.PackageLoader(package, ""), jinja2.PackageLoader(str(__package__), "parts")]
        self.environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader(loaders),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
        )
        self.environment.globals["link_to"] = link_to
        self.environment.filters["thousands"] = "{:,}".format
        self.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        if not (single_file or (self.folder / MARKER).exists()):
            if self.folder.exists() and (self.folder.is_file() or any(self.folder.iterdir())):
                raise FileExistsError(f"{path} needs the folder {self.folder}, which holds other files. Rename either.")
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / MARKER).touch()

    def render(self, template: str, **values: Any) -> Markup:
        return Markup(self.environment.get_template(template).render(values))

    def add_file(self, name: str, make: Callable[[], bytes]) -> str:
        """Return its address. `name` must follow from the contents, since a file that is there is not made again."""
        if self.single_file:
            return f"data:{MEDIA_TYPES[Path(name).suffix]};base64,{base64.b64encode(make()).decode()}"
        if not (self.folder / name).exists():
            with atomic_path(self.folder / name) as draft:
                draft.write_bytes(make())
        return self._address(name)

    def add_copy(self, name: str, file: Path) -> str:
        """`add_file` for a file on disk. A hard link takes no time and no space, where the file system has one."""
        if self.single_file:
            return self.add_file(name, file.read_bytes)
        with atomic_path(self.folder / name) as draft:
            try:
                draft.hardlink_to(file.resolve())
            except OSError:
                shutil.copyfile(file, draft)
        return self._address(name)

    def write(self, template: str, collection: Collection, **values: Any) -> None:
        """The earlier page stays whole until this one replaces it. Then the files that only it needed are deleted."""
        index = collection.index(lambda batch: batch if self.single_file else self._add_batch(batch))
        write_text(self.path, self.render(template, collection_index=index, **values))
        if not self.single_file:
            for file in self.folder.iterdir():
                if file.name not in self._added and file.is_file():
                    file.unlink()

    def _add_batch(self, batch: list[str]) -> str:
        """A script, because a page on disk may fetch nothing else."""
        script = f"document.currentScript.batch = {json.dumps(batch)};\n".encode()
        return self.add_file(f"{hashlib.sha256(script).hexdigest()[:24]}.js", lambda: script)

    def _address(self, name: str) -> str:
        self._added.add(name)
        return quote(f"{self.folder.name}/{name}")
