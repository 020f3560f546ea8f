from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physicedit_diffusers.data.release.side_files import read_annotations, read_drop_list
from physicedit_diffusers.data.schema import Principle
from physicedit_diffusers.data.taxonomy import TRANSITIONS
from tests.data.release.tree import line

PATH = PurePosixPath("drop.txt")
SAVES = [
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: ("\n" + text.replace("\n", " \n\t\n")).encode(),
    lambda text: text.rstrip().encode(),
    lambda text: b"".join(part.encode("utf-8-sig") + b"\n" for part in text.split("\n")),
]


def annotation(text):
    (only,) = read_annotations(text.encode())[0].values()
    return only.annotation("id", TRANSITIONS["melting"])


@pytest.mark.parametrize("save", SAVES)
def test_files_read_the_same_however_they_were_saved(save):
    text = f"{line(0)}\n{line(1)}\n"
    lines, broken = read_annotations(save(text))
    assert (lines, broken) == read_annotations(text.encode())
    assert (list(lines), broken) == ([0, 1], [])
    assert read_drop_list(save("3.mp4\n12.mp4\n"), PATH) == {"3", "12"}


def test_a_drop_list_may_hold_paths_or_numbers_but_must_be_utf8():
    assert read_drop_list(b"melting/1.mp4\nC:\\clips\\2.MP4\n3\n", PATH) == {"1", "2", "3"}
    for encoding in ("utf-16", "utf-16-le"):
        with pytest.raises(ValueError, match=r"drop\.txt is not UTF-8"):
            read_drop_list("1.mp4".encode(encoding), PATH)


def test_broken_lines_cost_only_themselves():
    bad = [line(1)[:-9], "[]", "null", line(None), line(2, edit_instruction=" "), line(3).replace("Before", "\\ud83d")]
    lines, broken = read_annotations("\n".join([line("7"), *bad, ""]).encode() + line(4).encode("cp1252", "ignore"))
    assert (list(lines), broken) == ([7], [2, 3, 4, 5, 6, 7, 8])


def test_loosely_written_principles_keep_what_they_can():
    principles = [{"id": 1, "visual_cues": "drips", "ordering": ["a", "b"], "verdict": "supported"}, {}, "text"]
    checks = [{"id": "rule_1", "result": " Supported", "evidence_frames": ["2"]}, {"id": "other", "result": "maybe"}]
    row = annotation(line(0, stage_a={"principles": principles}, stage_b={"rule_checks": checks}))
    assert row.principles == [
        Principle(id="1", visual_cues=["drips"]),
        Principle(id="rule_1", verdict="supported", evidence_frames=[2]),
        Principle(id="other", verdict="unknown"),
    ]
    assert row.verification_score == 0.5


VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2))
OBJECTS = st.lists(st.dictionaries(st.sampled_from([*Principle.model_fields, "result"]), VALUES), max_size=2) | VALUES


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(OBJECTS, OBJECTS)
def test_no_shape_of_principles_loses_the_clip(principles, checks):
    row = annotation(line(0, stage_a={"principles": principles}, stage_b={"rule_checks": checks}))
    assert row.instruction.startswith("Make change 0")
    assert all(abs(frame) <= 2**31 for principle in row.principles for frame in principle.evidence_frames)
