"""Small benchmarks in the official formats, and runs whose images are painted instead of generated."""

import io
import json
from pathlib import Path

import datasets
from PIL import Image
from typer.testing import CliRunner

from physicedit_diffusers.cli.evaluate import app
from physicedit_diffusers.evaluation.pixels import open_picture, save_picture
from physicedit_diffusers.evaluation.planning import planned_run
from physicedit_diffusers.evaluation.run import Setup
from tests.chat_server import ChatServer

GREY = (100, 100, 100)
CHANGED = (0, 0, 16, 16)


def picture(colour=GREY, size=(64, 32), patch=None):
    image = Image.new("RGB", size, colour)
    if patch:
        image.paste(patch, CHANGED)
    return image


def encoded(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def write_table(folder, split, rows, pictures):
    """`rows` hold bytes or `None` in the columns `pictures`."""
    cells = [row | {name: row.get(name) and {"bytes": row[name], "path": None} for name in pictures} for row in rows]
    table = datasets.Dataset.from_list(cells)
    for name in pictures:
        table = table.cast_column(name, datasets.Image())
    table.to_parquet(folder / "data" / f"{split}-00000-of-00001.parquet")
    return folder


def write_dataset(folder, ids=("ice/1", "ice/2", "../lamp", "LAMP"), split="validation"):
    """The first half melts and the second dims. In all, the patch `CHANGED` turns from 100 to 200."""
    kinds = [("thermal", "melting", "Melt the ice"), ("optical", "dimming", "Dim the lamp")]
    rows = [
        dict(zip(("domain", "transition", "instruction"), kinds[2 * number // len(ids)], strict=True))
        | {"id": row_id, "source_image": encoded(picture()), "target_image": encoded(picture(patch=(200,) * 3))}
        for number, row_id in enumerate(ids)
    ]
    return write_table(folder, split, rows, ["source_image", "target_image"])


def _picabench_row(category, law, answers, edit_area):
    box = {"x": 0.0, "y": 0.0, "width": 200.0, "height": 20.0}
    return {
        "input_image_size": {"width": 64, "height": 32},
        **{f"{level}_prompt": f"{law}, {level}" for level in ("superficial", "intermediate", "explicit")},
        "physics_category": category,
        "physics_law": law,
        "edit_operation": "remove",
        "edit_area": [dict(zip(("x", "y", "width", "height"), area, strict=True)) for area in edit_area],
        "annotated_qa_pairs": [
            {"question": f"Is {law} right in way {number}?", "answer": answer, "box": box}
            for number, answer in enumerate(answers)
        ],
    }


PICABENCH_ROWS = [
    _picabench_row("Optics", "Light_Propagation", ["Yes"], [(0.0, 0.0, 20.0, 20.0)]),
    _picabench_row("Optics", "Reflection", ["Yes", "No", "No"], []),
    _picabench_row("State", "Global", ["No", "Yes"], [(0.0, 0.0, 70.0, 40.0)]),
]


def write_picabench(folder, rows):
    table = []
    for row in map(dict, rows):
        size = row.pop("input_image_size")
        table.append(row | {"input_image": encoded(picture(size=(size["width"], size["height"])), "JPEG")})
    return write_table(folder, "picabench", table, ["input_image"])


def write_kris(folder, rows):
    """`rows` have `type`, `id`, `ori_img` and `ins_en`."""
    for category in {row["type"] for row in rows}:
        own = {row["id"]: row for row in rows if row["type"] == category}
        write_file(folder / category / "annotation.json", own)
        for row in own.values():
            for number, name in enumerate(row["ori_img"] if isinstance(row["ori_img"], list) else [row["ori_img"]]):
                write_file(folder / category / name, encoded(picture((50 * number, 0, 0), (32, 32))))
    return folder


def plan(folder, benchmark, data, limit=None, **settings):
    with planning(folder, benchmark, data, limit, **settings) as (run, _):
        return run


def planning(folder, benchmark, data, limit=None, **settings):
    """Any folder and file can stand for the model while nothing is generated."""
    values = {"base": str(Path(__file__).parent), "checkpoint": __file__} | settings
    return planned_run(Path(folder), Setup(benchmark=benchmark, data=str(data), **values), limit)


def paint(run, result=lambda case, source: source):
    """Give each case the image that `result` returns, if it returns one."""
    for case in run.cases:
        if image := result(case, open_picture(run.folder / case.sources[-1])):
            save_picture(image, run.folder / case.image)
    return run


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def say_yes(request):
    return {"observation": "Grey.", "answer": "yes."}


def judge(runs, answer=say_yes, model="stand-in"):
    """Score with a judge that replies `answer(request)`."""
    with ChatServer(answer) as server:
        return command("score", *(run.folder for run in runs), "--judge", model, "--judge-url", server.url)


def figures(run, *options):
    """By metric and group, the values that `score --json` prints."""
    metrics = json.loads(command("score", run.folder, "--json", *options))["metrics"]
    return {key: {name: row["value"] for name, row in metric["groups"].items()} for key, metric in metrics.items()}
