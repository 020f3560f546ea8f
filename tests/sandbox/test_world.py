import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physicedit_diffusers.data.loading import open_dataset
from physicedit_diffusers.data.taxonomy import TAXONOMY, TRANSITIONS
from physicedit_diffusers.sandbox.dataset import write_dataset
from physicedit_diffusers.sandbox.pen import FLOOR, SIDE, Pen
from physicedit_diffusers.sandbox.prop import HELD_OUT, draw_share
from physicedit_diffusers.sandbox.props import PROPS, Ball, Bar, Glass, Ice, Lamp, Plant, Pole
from physicedit_diffusers.sandbox.props.colours import PAINTS
from physicedit_diffusers.sandbox.world import Scene, series

rngs = st.integers(0, 10**6).map(Random)


def test_every_domain_has_a_transition():
    assert {TRANSITIONS[kind.transition].domain for kind in PROPS} == set(TAXONOMY)


def test_a_series_repeats_itself_and_no_other():
    assert list(series("a", 10)) == list(series("a", 10))
    assert not {clip.scene for clip in series("a", 500)} & {clip.scene for clip in series("b", 500)}


def changes(clip):
    return (np.asarray(clip.frame(0)) != np.asarray(clip.frame(1))).any(axis=-1)


@pytest.mark.parametrize("clip", list(series("halves", 21)), ids=lambda clip: clip.id)
def test_only_the_subject_changes_unless_it_is_the_light(clip):
    _, columns = np.nonzero(changes(clip))
    if isinstance(clip.scene.subject, Lamp):
        assert len(columns) > 0.85 * SIDE**2
    else:
        assert len(columns) > 200
        assert np.abs(columns + 0.5 - clip.scene.centres[0]).max() <= SIDE / 4 + 2


def test_melting_shows_in_the_floor():
    clip = next(clip for clip in series("mirror") if isinstance(clip.scene.subject, Ice))
    assert changes(clip)[-FLOOR:].sum() > 200


@given(rngs, st.booleans())
def test_held_out_shares_and_the_others_never_meet(rng, held_out):
    share = draw_share(rng, held_out)
    assert any(low <= share < high for low, high in HELD_OUT) == held_out


@pytest.mark.parametrize("kind", PROPS)
def test_the_outcome_depends_on_the_scene(kind):
    props = [kind.random(Random(seed)) for seed in range(50)]
    assert len({prop.settled().reading() for prop in props}) == 50 > len({prop.explain() for prop in props}) >= 4


def test_a_ball_accelerates_and_lands_on_the_box_below_it():
    ball = Ball(side=1, height=7, box_below=3, other_box=1, paint=0)
    assert [ball.at(time).height for time in (0, 0.5, 1)] == [7, 6, 3]


@given(rngs)
def test_a_pole_may_fall_either_way_and_nothing_shows_which(rng):
    scene = Scene.random(rng, Pole)
    left, right = scene.subject.outcomes()
    assert left.lean == -right.lean < 0
    assert left.length * math.sin(right.lean) == pytest.approx(Pole.REACH)
    assert scene.with_subject(replace(scene.subject, way=-scene.subject.way)).draw() == scene.draw()


def test_water_moves_the_straw_outwards():
    def straw_at(glass, height):
        pen = Pen()
        glass.draw(pen)
        colours, _ = pen.sheet()
        return np.flatnonzero(colours[-height, :, 0] == PAINTS[0][0]).mean() + 0.5 - SIDE / 2

    empty = Glass(depth=0, index=Glass.WATER_INDEX, mark=40, foot=10, paint=0)
    assert straw_at(empty.settled(), 30) == pytest.approx(1.33 * straw_at(empty, 30), abs=0.6)
    assert straw_at(empty.settled(), 50) == straw_at(empty, 50)


@given(rngs, st.floats(0, 1))
def test_melting_keeps_the_volume(rng, time):
    ice = Ice.random(rng)
    later = ice.at(time)
    assert later.area + later.depth * later.tub_width == pytest.approx(ice.area)


def test_wider_pots_and_windows_give_more_and_a_thinner_bar_sags_further():
    assert Plant(12, 40, 0).settled().height > Plant(12, 30, 0).settled().height > 12
    assert 1 > Lamp(1, 1, 40, 0).settled().brightness() > Lamp(1, 1, 10, 0).settled().brightness()
    assert Bar(0, 5, 22, 0).settled().sag > Bar(0, 8, 22, 0).settled().sag > 0


def test_the_dataset_has_each_transition_in_both_splits(tmp_path):
    write_dataset(tmp_path, train=2, validation=1)
    train, validation = (open_dataset(tmp_path, split) for split in ("train", "validation"))
    assert (len(train), len(validation)) == (14, 14)
    assert {name.rpartition("-")[0] for name in train["id"]} == {"clip"}
    assert set(validation["transition"]) == {kind.transition for kind in PROPS}
    row = train[0]
    clip = next(clip for clip in series("clip") if clip.id == row["id"])
    assert f"{row['middle_transition_prompt']} {row['final_state_prompt']}" == clip.scene.subject.explain()
    assert np.abs(np.asarray(row["target_image"], float) - np.asarray(clip.frame(1))).mean() < 3
