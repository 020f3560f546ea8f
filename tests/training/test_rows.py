import itertools

import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st

from physicedit_diffusers.training.config import TrainConfig
from physicedit_diffusers.training.rows import Position, Rows
from physicedit_diffusers.training.run import train
from tests.hub_server import serve_hub
from tests.small_models import photo
from tests.training.runs import assert_same, clip, first_batches, image_file, open_run, save_rows, saved


def take(rows, start, size, share, steps):
    shares = itertools.islice(rows.shares(start, size, share), steps)
    return [([row.name for row in share], position) for share, position in shares]


@pytest.fixture(scope="module", params=[False, True], ids=["indexed", "streamed"])
def rows(request, settings):
    return Rows(TrainConfig(**settings, output="unused"), "train", request.param)


def test_each_epoch_has_every_row_once_in_a_new_order(rows):
    (first, _), (second, _) = take(rows, Position(), 6, slice(6), 2)
    assert sorted(first) == sorted(second) == [f"Row clip-{number}" for number in range(6)]
    assert first != second


@limits(max_examples=8)
@given(size=st.integers(2, 8), stop=st.integers(1, 3))
def test_the_order_depends_on_neither_processes_nor_resuming(rows, size, stop):
    whole = take(rows, Position(), size, slice(size), 4)
    position = whole[stop - 1][1]
    first, rest = (take(rows, position, size, share, 4 - stop) for share in (slice(1), slice(1, size)))
    assert [a + b for (a, _), (b, _) in zip(first, rest, strict=True)] == [names for names, _ in whole[stop:]]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_hub_dataset_trains_and_resumes_like_its_folder(configure, clips, tmp_path, streaming):
    train(configure("folder", streaming=streaming))
    with serve_hub(tmp_path / "hub") as hub:
        hub.add("owner/clips", clips, repo_type="dataset")
        for steps in (1, 2):
            train(configure("remote", dataset="owner/clips", streaming=streaming, max_steps=steps))
    assert_same(saved(tmp_path / "remote"), saved(tmp_path / "folder"))


@pytest.mark.parametrize("streaming", [False, True])
def test_a_folder_of_plain_pairs_trains_without_queries_and_reasoning(configure, tmp_path, streaming):
    (folder := tmp_path / "pairs").mkdir()
    for name, size in {
        "a.jpg": (40, 30),
        "a-after.png": (40, 30),
        "b.jpg": (300, 150),
        "b-after.png": (200, 100),
    }.items():
        photo(size).save(folder / name)
    header = "source_image_file_name,target_image_file_name,instruction"
    (folder / "metadata.csv").write_text(f"{header}\na.jpg,a-after.png,Fade\nb.jpg,b-after.png,Shrink\n")
    dataset = str(folder)
    with pytest.raises(ValueError, match=r"no `keyframes` column.*`num_queries: 0`"):
        train(configure(dataset=dataset))
    with pytest.raises(ValueError, match="`reasoning: false`"):
        train(configure(dataset=dataset, num_queries=0))
    run = open_run(configure(dataset=dataset, num_queries=0, reasoning=False, streaming=streaming))
    assert sorted(batch[0].features["grids"].tolist() for batch in first_batches(run)) == [
        [[1, 2, 3]] * 2,
        [[1, 2, 6]] * 2,
    ]
    assert run.advance()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"target_image": {"bytes": b"not a picture", "path": None}}, "no image"),
        ({"source_image": None}, "missing"),
        ({"keyframes": []}, "0 keyframes"),
        ({"target_image": image_file(photo((32, 64)))}, "differ too much"),
        ({"instruction": "word " * 5000}, "2,048 tokens"),
    ],
)
def test_a_faulty_row_is_named(configure, tmp_path, fault, message):
    dataset = save_rows(tmp_path / "faulty", [clip(0, (32, 32)) | fault])
    with pytest.raises(ValueError, match=f"Row clip-0 cannot be used.*{message}"):
        train(configure(dataset=str(dataset)))


def spoil(folder, config, *places):
    """Four rows, of which those at these places of the first epoch are unusable. Returns the names in that order."""
    rows = [clip(number, (32, 32)) for number in range(4)]
    save_rows(folder, rows)
    ((names, _),) = take(Rows(config, "train", config.streaming), Position(), 4, slice(4), 1)
    bad = [names[place] for place in places]
    save_rows(folder, [row | {"keyframes": []} if f"Row {row['id']}" in bad else row for row in rows])
    return names


@pytest.mark.parametrize("streaming", [False, True])
def test_one_unusable_row_is_skipped_and_reported_once(configure, tmp_path, capsys, streaming):
    config = configure(dataset=str(tmp_path / "data"), batch_size=1, max_steps=8, streaming=streaming)
    first, *_ = spoil(tmp_path / "data", config, 0)
    assert train(config)
    assert capsys.readouterr().err.count(f"{first} cannot be used: it has 0 keyframes") == 1
    assert (tmp_path / "run/skipped.txt").read_text().count("cannot be used") == 1
    assert {int(value) for name, value in saved(tmp_path / "run", "optimizer").items() if name.endswith("/step")} == {6}


def test_the_usable_rows_make_up_the_batch(configure, tmp_path):
    for output, size in (("skipping", 3), ("clean", 2)):
        config = configure(output, dataset=str(tmp_path / "data"), batch_size=size, max_steps=1)
        spoil(tmp_path / "data", config, 2)
        train(config)
    assert_same(saved(tmp_path / "skipping", "optimizer"), saved(tmp_path / "clean", "optimizer"))


def test_too_many_stop_the_run_which_saves_and_resumes_after_a_repair(configure, tmp_path):
    config = configure(dataset=str(tmp_path / "data"), batch_size=1, max_steps=None)
    names = spoil(tmp_path / "data", config, 1, 3)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{names[3]} cannot be used.*2 of 4 rows"):
            train(config)
    spoil(tmp_path / "data", config, 3)
    run = open_run(config)
    assert run.progress.step == 3
    assert run.advance()
    assert (tmp_path / "run/skipped.txt").read_text().startswith(names[3])


def test_a_run_that_learnt_nothing_leaves_its_settings_free(configure, settings):
    with pytest.raises(ValueError, match="keyframes` is 5"):
        train(configure(batch_size=1, teacher=settings["teacher"] | {"keyframes": 5}))
    assert open_run(configure()).progress.step == 0


def test_pairs_resume_after_a_repair_but_not_as_other_rows(configure, tmp_path):
    def save_pairs(*seeds):
        for number, seed in enumerate(seeds):
            photo((32, 32), seed).save(tmp_path / f"test-{number}.heic")
            photo((32, 32), seed + 1).save(tmp_path / f"train-{number}.avif")

    lines = [f"test-{number}.heic;train-{number}.avif;Fade" for number in range(3)]
    (tmp_path / "metadata.csv").write_text("\n".join(["before;after;instruction", *lines]))
    plain = {"dataset": str(tmp_path), "num_queries": 0, "reasoning": False, "batch_size": 3}
    save_pairs(0, 2, 4)
    (tmp_path / "train-1.avif").write_bytes((tmp_path / "train-1.avif").read_bytes()[:300])
    train(configure(**plain, max_steps=1))
    assert "Row 1 (train-1.avif) cannot be used" in (tmp_path / "run/skipped.txt").read_text()
    save_pairs(6, 8, 10)
    with pytest.raises(ValueError, match="on other rows: 3 of the 3"):
        train(configure(**plain))
    save_pairs(0, 2, 4)
    assert train(configure(**plain))
    assert not (tmp_path / "run/skipped.txt").exists()
