import numpy as np
import pytest

from physicedit_diffusers.data.construction.events import ends_differ, find_events
from physicedit_diffusers.data.video import play
from tests.data.construction.takes import FLAWS, KINDS, Event


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_each_kind_of_event_is_found_despite_flaws(project, seed, kind):
    event = Event(kind, 2, 2 + KINDS[kind][0])
    flaws = FLAWS[seed], FLAWS[seed + 2]
    (span,) = find_events(project.add_take("a.mp4", event, seconds=9, flaws=flaws, seed=seed)).spans
    assert event.is_caught_by(span)


@pytest.mark.parametrize("flaws", [FLAWS[::2], FLAWS[1::2]])
def test_flaws_alone_are_no_event(project, flaws):
    assert find_events(project.add_take("a.mp4", seconds=6, flaws=flaws)).spans == []


def test_a_longer_pause_joins_events(project):
    clip = project.add_take("a.mp4", ("slide", 0.5, 1), ("fall", 3, 4))
    assert [len(find_events(clip, min_pause=pause).spans) for pause in (1, 3)] == [2, 1]
    assert ends_differ(clip) and not ends_differ(project.add_take("b.mp4", seconds=1, flaws=["exposure"]))


def test_rows_come_from_the_events_and_an_idle_clip_costs_nothing(project):
    project.add_take("melting/take.mp4", ("slide", 1, 2), ("melt", 4, 6), seconds=7, flaws=["black_start", "bump_end"])
    project.add_take("melting/idle.mp4", seconds=2, seed=1)
    project.build()
    assert project.asked == {"PrinciplePlan": 2, "Critique": 2, "Description": 2}
    rows = project.rows
    assert sorted(rows) == ["melting/take.mp4#1", "melting/take.mp4#2"]
    frames = [np.asarray(frame, int) for _, frame in play(project.footage / "melting/take.mp4")]
    for row, times in zip(sorted(rows), [(0.5, 3), (3, 6.3)], strict=True):
        for column, time in zip(("source_image", "target_image"), times, strict=True):
            assert (np.abs(rows[row][column] - frames[round(15 * time)]).max(-1) > 30).mean() < 0.005
