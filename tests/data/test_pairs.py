import json
from pathlib import Path

import pytest

from physicedit_diffusers.data.loading import open_dataset, splits_of

PAIR = ("source_image", "target_image", "instruction")
CLEAN = "source_image_file_name,target_image_file_name,instruction\ntest/a.heic,b train.avif,Warm it to 40 °C\n"


def make_pairs(folder, text=CLEAN, name="metadata.csv"):
    (folder / "test").mkdir(parents=True, exist_ok=True)
    (folder / "test/a.heic").touch()
    (folder / name).write_bytes(text.encode())
    return folder


def cells(folder, *more, split="train"):
    return open_dataset(folder, split, columns=(*PAIR, *more)).with_format("arrow")[:].to_pylist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", CLEAN),
        ("metadata.csv", "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n").replace("/", "\\") + ";;\r\n"),
        ("metadata.tsv", "Prompt\tSource Image\tAfter\tNotes\n Warm it to 40 °C\t./test/a.heic\tb train.avif\tfine"),
        ("metadata.jsonl", '{"source": "test/a.heic", "target": "b train.avif", "instruction": "Warm it to 40 °C"}'),
    ],
)
def test_the_rows_are_the_tables_however_it_was_saved(tmp_path, name, text):
    (row,) = cells(make_pairs(tmp_path, text, name))
    assert splits_of(tmp_path) == ["train"]
    assert [Path(row[column]["path"]) for column in PAIR[:2]] == [tmp_path / "test/a.heic", tmp_path / "b train.avif"]
    assert row["instruction"] == "Warm it to 40 °C"


def test_labels_for_evaluation_follow_from_the_pair(tmp_path):
    make_pairs(tmp_path, CLEAN + "test/a.heic,c.png,Cool it\ntest/a.heic,c.png,Chill it\n")
    rows = cells(tmp_path, "id", "domain", "transition")
    assert [row["id"] for row in rows] == ["b train.avif", "c.png", "c.png (2)"]
    assert {(row["domain"], row["transition"]) for row in rows} == {("pairs", "")}


def test_splits_keyframes_and_reasoning(tmp_path):
    line = {"source": "test/a.heic", "target": "b.png", "instruction": 5, "keyframes": ["k.png"], "reasoning": "So."}
    make_pairs(tmp_path / "train")
    make_pairs(tmp_path / "val", json.dumps(line), "metadata.jsonl")
    assert splits_of(tmp_path) == ["train", "validation"]
    (row,) = cells(tmp_path, "keyframes", "final_state_prompt", split="validation")
    assert (row["instruction"], row["middle_transition_prompt"]) == ("5", "So.")
    assert [Path(frame["path"]) for frame in row["keyframes"]] == [tmp_path / "val/k.png"]
    with pytest.raises(ValueError, match="Keep one of them"):
        splits_of(make_pairs(tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("before,after,instruction\n", "lists no pairs"),
        ("before,result,instruction\ntest/a.heic,b.png,Melt", "needs a column named target_image_file_name"),
        ("before,after,instruction\na.heic,b.png,Melt", "None of the source pictures"),
        ("before,after,instruction\ntest/a.heic,../b.png,Melt", "line 2: ../b.png lies outside"),
        ("before,after,instruction,keyframes\ntest/a.heic,b.png,Melt,k.png", "takes a metadata.jsonl"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        cells(make_pairs(tmp_path, text))
