"""RISEBench: edits that need temporal, causal, spatial or logical reasoning."""

from functools import partial

from pydantic import BaseModel

from ..run import Case, Setup, read_json
from .base import Benchmark, Entry
from .fetching import fetch_folder, open_files

ANNOTATIONS = "datav2_total_w_subtask.json"
ARCHIVE = "data.zip"


class _Annotation(BaseModel):
    index: str
    category: str
    instruction: str
    image: str


class RiseBench(Benchmark):
    title = "RISEBench"
    default_data = "VisionXLab/RISEBench"
    size = 360
    order = ("Temporal", "Causal", "Spatial", "Logical")

    def read(self, data: str, setup: Setup) -> list[Entry]:
        folder = fetch_folder(data, [ANNOTATIONS, ARCHIVE, "*_images/*"])
        # The pictures lie beside the annotations, or under data/ in the archive, which may have been unpacked.
        prefix = "" if any(folder.glob("*_images")) else "data/"
        rows = read_json(folder / ANNOTATIONS, list[_Annotation])
        read = open_files(folder if (folder / prefix).is_dir() else folder / ARCHIVE)
        return [
            Entry(
                Case(
                    id=row.index,
                    groups=(row.category.removesuffix("_reasoning").capitalize(),),
                    instruction=row.instruction,
                    image=f"images/{row.category}/{row.index}.png",
                ),
                [partial(read, prefix + row.image)],
            )
            for row in rows
        ]
