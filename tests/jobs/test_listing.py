from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physicedit_diffusers.jobs.job import Job
from physicedit_diffusers.jobs.listing import list_tasks
from physicedit_diffusers.jobs.naming import named
from physicedit_diffusers.jobs.tasks import plan_tasks, share_of

CLEAN = 'image,instruction,seed\nin/a.jpg,"Melt it, slowly",7\nb.png,把灯关掉,\n'


def tasks_of(tmp_path, text, name="jobs.csv", encoding="utf-8", **common):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return list_tasks(Job(image=tmp_path / name, seed=1, **common), tmp_path / "out")


def listed(*arguments, **options):
    return [task.job for task in tasks_of(*arguments, **options)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.csv", CLEAN),
        ("JOBS.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\")),
        ("jobs.csv", CLEAN.replace("\n", "\r").replace(" ", "\xa0")),
        ("jobs.csv", CLEAN.replace("seed", "seed,notes").replace(",7", ",7,second try")),
        (
            "jobs.csv",
            "sep=;\nMy jobs;;\n\nImage ; INSTRUCTION;Seed;\nin/a.jpg;Melt it, slowly;7.0;\n;;;\nb.png;把灯关掉",
        ),
        ("jobs.tsv", "image\tinstruction\tseed\nin/a.jpg\tMelt it, slowly\t7\nb.png\t把灯关掉\t\n"),
        (
            "jobs.jsonl",
            '\ufeff{"image": "in/a.jpg", "instruction": "Melt it, slowly", "seed": 7}\r\n\r\n'
            '{"image": "b.png", "instruction": "把灯关掉", "seed": null}',
        ),
    ],
)
def test_lists_as_people_save_them(tmp_path, name, text):
    assert listed(tmp_path, text, name) == [
        Job(image=tmp_path / "in/a.jpg", instruction="Melt it, slowly", seed=7),
        Job(image=tmp_path / "b.png", instruction="把灯关掉", seed=1),
    ]


def test_a_row_sets_what_the_command_can(tmp_path):
    (tmp_path / "style.safetensors").touch()
    cells = {
        "Image": "~a.jpg",
        "Prompt": "Melt",
        "Output filename": "x.jpg",
        "Reference": "r.png | s.png",
        "Reference 2": "t.png",
        "mask": "m.png",
        "steps": "8",
        "CFG": "2,5",
        "negative prompt": "blurry",
        "width": "128",
        "variants": "2",
        "reasoning": "FALSCH",
        "no-keep-detail": "TRUE",
        "lora": "style.safetensors:0.5|owner/repo",
        "speed": "Fast",
    }
    (job,) = listed(tmp_path, f"{';'.join(cells)}\n{';'.join(cells.values())}", steps=3, height=64)
    assert job == Job(
        image=tmp_path / "~a.jpg",
        instruction="Melt",
        output=tmp_path / "out/x.jpg",
        reference=[tmp_path / name for name in ("r.png", "s.png", "t.png")],
        mask=tmp_path / "m.png",
        **{"seed": 1, "steps": 8, "guidance": 2.5, "negative_prompt": "blurry", "width": 128, "height": 64},
        **{"variants": 2, "reasoning": False, "keep_detail": False, "speed": "fast"},
        lora=[f"{tmp_path / 'style.safetensors'}:0.5", "owner/repo"],
    )
    assert listed(tmp_path, '{"image": "a", "prompt": "Melt", "reasoning": false}', "a.jsonl")[0].reasoning is False


def test_unused_columns_are_named_once(tmp_path, capsys):
    text = ",image,instruction,Image ID,Reason,prompt\n0,a.jpg,Melt,3,sale,x\n1,b.jpg,Melt,4,sale,y\n"
    assert [job.instruction for job in listed(tmp_path, text)] == ["Melt", "Melt"]
    assert capsys.readouterr().err.endswith("are not used: image id, reason, prompt.\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,instruction\na.jpg,Melt it, slowly\n", "line 2 has more cells"),
        ('image,instruction\na.jpg,"Melt\nb.jpg,Burn\n', "stray quote"),
        ("image,instrution\na.jpg,Melt\n", "`instrution` is not a known column. Do you mean `instruction`"),
        ("photo,instruction\na.jpg,Melt\n", "`image` column"),
        ("image,instruction\na.jpg,\n", "line 2 has no `instruction`"),
        ("image,instruction,seed\na.jpg,Melt,1.5\n", "line 2: `seed`"),
        ("image,instruction,output\na.jpg,Melt,../a.png\n", "inside the output folder"),
        ("image,instruction,output\na.jpg,Melt,x.png\nb.jpg,Melt,x.png\n", "Two jobs"),
        ("image,instruction,output\nout/x.png,Melt,x.png\n", "never overwritten"),
        ("image,instruction,output\nx.png,Melt,y.png\ny.png,Melt,x.png\n", "each other's results"),
        ("image,instruction\na.jpg,Melt\na.jpg,Burn\nout/a.png,Cool\n", "Several rows make"),
        ("image,instruction,critic\na.jpg,Melt,some-model\n", "holds for the whole run"),
        ("image,instruction,speed\na.jpg,Melt,80 km/h\n", "line 2: `speed`"),
        ("image,instruction\n", "no photos"),
    ],
)
def test_faulty_lists_name_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        listed(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        listed(tmp_path, CLEAN, encoding="utf-16")


@pytest.mark.parametrize(
    ("name", "instruction", "cause"),
    [("a.png", "b.png", "where the instruction belongs"), ("jobs.xlsx", "", "CSV UTF-8"), ("a.png", " ", "Say what")],
)
def test_mistaken_arguments_are_named(tmp_path, name, instruction, cause):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=cause):
        list_tasks(Job(image=tmp_path / name, instruction=instruction), tmp_path / "x.png")


def test_a_name_tells_its_photo(tmp_path):
    text = "image\nx/a.jpg\ny/a.jpg\n../shoot/z/a.jpg\nb.jpg\nb.heic\nx/a.jpg\n"
    names = [task.results[0].usual.relative_to(tmp_path) for task in tasks_of(tmp_path, text, instruction="Melt")]
    assert names == [Path("out", name) for name in ("x/a.png", "y/a.png", "shoot/z/a.png", "b.jpg.png", "b.heic.png")]


rows = st.tuples(st.sampled_from(["a.jpg", "A.png", "x/a.jpg", "a.jpg.tif", "a.seed1.png"]), st.sampled_from("uv"))


@settings(max_examples=40)
@given(st.lists(st.tuples(rows, st.integers(1, 2)), unique=True), st.randoms())
def test_names_are_never_shared_and_do_not_depend_on_order(entries, random):
    def names(entries):
        jobs = [Job(image=Path("/in", image), instruction=text, variants=count) for (image, text), count in entries]
        tasks = plan_tasks(jobs, Path("/out"), Path("/in"))
        return {(task.job, result.seed): result.usual for task in tasks for result in task.results}

    given_names = [str(name).lower() for name in names(entries).values() if name]
    assert len(set(given_names)) == len(given_names)
    assert names(entries) == names(random.sample(entries, len(entries)))


@given(st.text(min_size=1, max_size=300).filter(lambda text: "/" not in text))
def test_any_name_fits_a_file_system_and_a_terminal(stem):
    name = named(Path("out"), stem, "compare").name
    assert len(name.encode()) <= 255
    assert "\x1b" not in name


def test_a_result_is_made_before_its_edits_and_by_the_same_process(tmp_path):
    text = "image,output,reference\nout/y.png,z.png,out/c.png\nx.png,y.png,\nb.jpg,,\na.jpg,x.png,\nc.jpg,,\n"
    tasks = tasks_of(tmp_path, text, instruction="Melt")
    shares = [[task.results[0].usual.name for task in share_of(tasks, rank, 2)] for rank in range(2)]
    assert shares == [["b.png"], ["x.png", "c.png", "y.png", "z.png"]]
