"""The output folder: where a result lies already, and where a new one can go without taking another's place."""

import errno
import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image

from ..file_locks import hold_lock
from ..fitting.files import digest_of
from ..terminal import say
from .fingerprints import Fingerprints, file_digest
from .integrity import is_cut_result, is_untouched
from .results import RESULT_FORMATS, read_record, write_result
from .tasks import Result, Task

DISK_FAULTS = (errno.EACCES, errno.EDQUOT, errno.EFBIG, errno.ENOSPC, errno.EPERM, errno.EROFS)


class DiskError(OSError):
    """Ends the run, since every further edit would be thrown away."""


@dataclass
class Shelf:
    output: Path
    overwrite: bool = False
    fingerprints: Fingerprints = field(default_factory=Fingerprints)

    def find(self, result: Result) -> Path | None:
        """The whole file that holds it, retouched or not."""
        fingerprint = self.fingerprints.of(result)
        records = {path: read_record(path) or {} for path in result.possible_names(fingerprint)}
        found = [path for path, record in records.items() if record.get("fingerprint") == fingerprint]
        if not found:
            former = _former_results(records) if result.task.job.output else self._of_release_0_1_0
            found = former.get(self.fingerprints.former(result), []) if former else []
        return next((path for path in found if not is_cut_result(path)), None)

    def place_for(self, result: Result) -> Path:
        """Where to write it. An error says why a name that the user chose cannot be had."""
        if result.task.job.output:
            if not (self.overwrite or _is_free(result.asked)):
                _refuse_unless_replaceable(result)
            return result.asked
        own = result.own_name(self.fingerprints.of(result), result.task.job.embed_prompt)
        if result.usual and not own.exists() and (self.overwrite or _is_free(result.usual)):
            return result.usual
        if not (self.overwrite or _is_free(own)):
            raise FileExistsError(f"{own} exists and is no earlier result. Move or delete it.")
        return own

    def lock(self, task: Task) -> ExitStack:
        """Wait until no other run works on the task's results. Any thread may close the returned stack."""
        check_disk(directory := task.results[0].asked.parent, 0)
        with ExitStack() as locks:
            for result in task.results:
                path = directory / f".{digest_of([self.fingerprints.of(result), result.asked.name])[:16]}.lock"
                locks.enter_context(hold_lock(path, f"Waiting for another run that is making {result.asked}."))
            return locks.pop_all()

    def put(self, result: Result, image: Image.Image, record: dict[str, Any]) -> Path:
        place = self.place_for(result)
        # One name for each result, so that a rerun takes up what a kill has left.
        draft = place.with_name(f".{record['fingerprint'][:16]}.{digest_of(place.name)[:8]}.partial")
        try:
            write_result(image, draft, place.suffix, record, result.task.photos()[-1])
            place = self.place_for(result)  # another command may have been faster
            if not self.overwrite and not _is_free(place):
                say(f"{place} held an earlier result of this photo, which is replaced.")
            elif result.usual and place != result.usual:
                say(f"{result.usual} holds something else, so this result is {place.name}.")
            return draft.replace(place)
        except Exception as error:
            if getattr(error, "errno", None) in DISK_FAULTS:
                raise DiskError(f"{place} cannot be written: {error}") from error
            check_disk(place.parent, image.width * image.height)  # encoders do not always say why
            raise
        finally:
            draft.unlink(missing_ok=True)

    @cached_property
    def _of_release_0_1_0(self) -> dict[str | None, list[Path]]:
        """It kept no subfolders, and numbered equal names in the order of their rows."""
        files = sorted(self.output.iterdir()) if self.output.is_dir() else []
        pictures = (path for path in files if path.suffix in RESULT_FORMATS and not path.stem.endswith(".compare"))
        return _former_results({path: read_record(path) or {} for path in pictures})


def check_disk(folder: Path, size: int) -> None:
    """Make `folder`, and raise unless it takes a file of `size` bytes."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(4096))
        if shutil.disk_usage(folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        if error.errno not in DISK_FAULTS:
            raise
        raise DiskError(f"Results cannot be written in {folder}: {error.strerror}.") from error


def _former_results(records: dict[Path, dict[str, Any]]) -> dict[str | None, list[Path]]:
    found: dict[str | None, list[Path]] = {}
    for path, record in records.items():
        if "fingerprint" in record and "source" not in record:
            found.setdefault(str(record["fingerprint"]), []).append(path)
    return found


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_file() and is_cut_result(path))


def _refuse_unless_replaceable(result: Result) -> None:
    path, record = result.asked, read_record(result.asked)
    if record is None or "sheet" in record:
        cause = "exists and is no earlier result"
    elif "source_digest" not in record:
        cause = "holds another result, which does not say of which photo"
    elif record["source_digest"] != file_digest(result.task.photos()[-1]):
        cause = f"holds a result of another photo, {record.get('source')}"
    elif not is_untouched(path):
        cause = "holds a result that has been changed since"
    elif not result.task.may_replace:
        cause = "holds another result of this photo"
    else:
        return
    # `--overwrite` applies to the whole run, so it is safe advice only for a run with one result.
    remedy = "choose another name, or pass --overwrite" if result.task.may_replace else "or choose another `output`"
    raise FileExistsError(f"{path} {cause}. Move it, {remedy}.")
