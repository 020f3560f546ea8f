import shutil

import pyarrow.parquet as pq
import pytest
from datasets import Dataset

from physicedit_diffusers.data.loading import open_dataset
from physicedit_diffusers.data.packing import pack
from physicedit_diffusers.data.schema import FEATURES
from tests.data.examples import PROVENANCE, example
from tests.hub_server import serve_hub


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    pack([example("a"), example("b", domain="optical")], folder, PROVENANCE)
    return folder


@pytest.mark.parametrize("streaming", [False, True])
def test_a_folder_and_a_hub_id_give_the_same_rows(tmp_path, folder, streaming):
    with serve_hub(tmp_path) as hub:
        hub.add("owner/kitchen", folder, "dataset")
        for source in (folder, "owner/kitchen"):
            rows = open_dataset(source, streaming=streaming)
            assert (rows.features, isinstance(rows, Dataset)) == (FEATURES, not streaming)
            assert [(row["id"], len(row["keyframes"])) for row in rows] == [("b", 6), ("a", 6)]
        with pytest.raises(FileNotFoundError, match="owner/absent"):
            open_dataset("owner/absent")


def test_missing_columns_and_splits_are_named(folder):
    with pytest.raises(ValueError, match="lacks the columns source_image, keyframes, target_image"):
        open_dataset(folder, config="video")
    with pytest.raises(ValueError, match="no `validation` split, only: train"):
        open_dataset(folder, "validation")


def test_a_copy_without_a_card_opens(tmp_path, folder):
    open_dataset(folder).select_columns(["id", "source_image"]).to_parquet(tmp_path / "copy" / "train.parquet")
    assert len(open_dataset(tmp_path / "copy", columns=["source_image"])) == 2


def test_a_repaired_shard_is_not_served_from_the_cache(tmp_path, folder):
    copy = shutil.copytree(folder, tmp_path / folder.name)
    assert open_dataset(copy)["id"] == ["b", "a"]
    (shard,) = copy.glob("data/images/optical/train-*.parquet")
    table = pq.read_table(shard)
    pq.write_table(table.set_column(table.column_names.index("instruction"), "instruction", [["Corrected"]]), shard)
    assert open_dataset(copy)["instruction"][0] == "Corrected"
    assert open_dataset(folder)["instruction"][0] != "Corrected"
    assert open_dataset(copy).cache_files == open_dataset(copy).cache_files
    pq.write_table(table.take([0, 0]), shard)
    assert len(open_dataset(copy)) == 3


def test_a_newer_format_is_refused(tmp_path, folder):
    card = shutil.copytree(folder, tmp_path / "newer") / "README.md"
    card.write_text(card.read_text().replace("version: 1.0.0", "version: 2.0.0"))
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        open_dataset(card.parent)


def test_an_unfinished_folder_is_refused(tmp_path):
    with pytest.raises(ZeroDivisionError):
        pack([example("a", lambda: 1 / 0)], tmp_path / "unfinished", PROVENANCE)
    with pytest.raises(ValueError, match="is unfinished"):
        open_dataset(tmp_path / "unfinished")
