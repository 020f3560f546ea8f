"""ImgEdit-Bench's basic suite: nine types of everyday edit."""

import re
from functools import partial
from statistics import fmean

from pydantic import BaseModel

from ..run import Case, Run, Setup, read_json
from ..scales import Judgements, Scale
from ..scores import Judgement
from .base import Benchmark, Entry
from .fetching import fetch_folder, open_files

ARCHIVE = "Benchmark.tar"
ANNOTATIONS = "singleturn.json"
RATING = re.compile(r"^[^:\n]+: (\d+)\s*$", re.MULTILINE)


class _Annotation(BaseModel):
    id: str
    prompt: str
    edit_type: str


class ImgEditBench(Benchmark):
    title = "ImgEdit-Bench"
    default_data = "sysuyy/ImgEdit"
    size = 737
    order = ("Add", "Adjust", "Extract", "Replace", "Remove", "Background", "Style", "Hybrid", "Action")
    official_scale = Scale(
        "Score",
        note="The official scorer's ratings, from 1 to 5. Types weigh alike, as on the leaderboard.",
        pooled_note="The official scorer's ratings, from 1 to 5. Cases weigh alike.",
        worst=1,
        groups_weigh_alike=True,
    )
    why_no_scores = "Run its official scorer first, which writes result.json."

    def read(self, data: str, setup: Setup) -> list[Entry]:
        folder = fetch_folder(data, [ARCHIVE])
        places = [folder, folder / "singleturn", folder / "Benchmark/singleturn"]
        unpacked = next((place for place in places if (place / ANNOTATIONS).is_file()), None)
        root, prefix = (unpacked, "") if unpacked else (folder / ARCHIVE, "Benchmark/singleturn/")
        read = open_files(root)
        rows = read_json(root / ANNOTATIONS, dict[str, _Annotation], read(prefix + ANNOTATIONS))
        return [
            Entry(
                Case(
                    id=key,
                    groups=("Hybrid" if row.edit_type == "compose" else row.edit_type.capitalize(),),
                    instruction=row.prompt,
                    image=f"{key}.png",
                ),
                [partial(read, prefix + row.id)],
            )
            for key, row in rows.items()
        ]

    def read_official(self, run: Run) -> Judgements:
        if not (path := run.folder / "result.json").exists():
            return {}
        replies = read_json(path, dict[str, object])
        return {case.id: [_judgement(str(replies.get(case.id)))] for case in run.cases}


def _judgement(reply: str) -> Judgement:
    ratings = list(map(int, RATING.findall(reply)))
    if not (ratings and 1 <= min(ratings) <= max(ratings) <= 5):
        return Judgement(question="Ratings", fault="result.json has no ratings from 1 to 5")
    return Judgement(question="Ratings", answer=", ".join(map(str, ratings)), comment=reply, points=fmean(ratings))
