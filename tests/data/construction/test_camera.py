import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from physicedit_diffusers.cli import app
from physicedit_diffusers.data.construction.camera import MAX_MOTION, UnreadablePoses, camera_motion
from physicedit_diffusers.data.construction.tracking import LOST, measure_motion
from tests.data.clips import write_clip
from tests.data.construction.filming import MOVES, SCENES, picture, short_film


def motion_of(frames):
    return measure_motion([Image.fromarray(frame) for frame in frames])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("scene", SCENES)
def test_what_happens_in_the_scene_is_not_camera_motion(scene, seed):
    assert motion_of(short_film(seed, scene, size=(416, 240))) < MAX_MOTION


@pytest.mark.parametrize("size", [(416, 240), (240, 416)])
@pytest.mark.parametrize("move", MOVES)
def test_a_slow_move_behind_a_large_subject_is_measured(move, size):
    assert motion_of(short_film(3, "subject", move, 0.015, size)) == pytest.approx(0.015, rel=0.25)


def test_a_bump_is_seen_in_a_scene_with_few_corners():
    def scene(shift, drop=0):
        frame = np.full((256, 256, 3), 220, np.uint8)
        frame[225 + shift :] = 150
        frame[40 + shift + drop : 90 + shift + drop, 60 + shift : 110 + shift] = 80
        return frame

    assert motion_of([scene(0), scene(3)]) == pytest.approx(3 / 256, rel=0.25)
    assert motion_of([scene(0), scene(0, drop=3)]) == 0


def test_a_cut_loses_the_background():
    assert motion_of([picture(0), picture(0), picture(1)]) == LOST


@pytest.mark.parametrize("shape", [(2, 2), (2, 900), (240, 416)])
def test_blank_frames_of_any_shape_are_still(shape):
    assert motion_of(np.zeros((3, *shape, 3), np.uint8)) == 0


def save_poses(folder, turn=0.0, shift=0.0):
    """Ten poses that start far from the origin, and turn and shift in the camera's own axes."""
    start = np.array([[0, 0, 1, 5], [0, 1, 0, -3], [-1, 0, 0, 2], [0, 0, 0, 1]])
    steps = [
        [
            [np.cos(turn * t), -np.sin(turn * t), 0, shift * t],
            [np.sin(turn * t), np.cos(turn * t), 0, 0],
            *np.eye(4)[2:],
        ]
        for t in np.linspace(0, 1, 10)
    ]
    (folder / "pose").mkdir(exist_ok=True)
    np.savez(folder / "pose" / "clip.npz", data=(start @ steps).astype(np.float32), inds=np.arange(10))


@pytest.mark.parametrize(
    ("turn", "shift", "expected"), [(0, 0, 0), (0.002, 0, 0.002), (0.05, 0, 0.05), (0, 0.1, 0.05), (0, np.nan, LOST)]
)
def test_vipe_poses(tmp_path, turn, shift, expected):
    save_poses(tmp_path, turn, shift)
    assert camera_motion(tmp_path / "clip.mp4", vipe=tmp_path) == pytest.approx(expected, abs=1e-4)


def test_pickled_poses_are_refused(tmp_path):
    (tmp_path / "pose").mkdir()
    np.savez(tmp_path / "pose" / "clip.npz", data=np.array([{}]))
    with pytest.raises(UnreadablePoses, match=r"clip\.npz"):
        camera_motion(tmp_path / "clip.mp4", vipe=tmp_path)


def test_a_build_waits_for_missing_poses_and_follows_new_ones(project, tmp_path):
    project.add_clip("clip.mp4")
    with pytest.raises(ValueError, match=r"unfinished.*clip\.npz"):
        project.build(camera={"vipe": str(tmp_path)})
    save_poses(tmp_path, turn=0.1)
    project.build("--stage=camera")
    assert "moves by 10.00%" in project.page
    project.add_clip("again/clip.mov")
    with pytest.raises(ValueError, match="2 clips are called `clip`"):
        project.build()


def test_the_command_prints_a_line_a_clip_and_goes_on_after_a_bad_one(tmp_path):
    still = write_clip(tmp_path / "still.mp4", short_film())
    pan = write_clip(tmp_path / "pan.mp4", short_film(move="pan", amount=0.05))
    result = CliRunner().invoke(app, ["data", "camera", str(still), str(tmp_path / "none.mp4"), str(pan)])
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"clip": str(still), "motion": pytest.approx(0, abs=0.004), "static": True},
        {"clip": str(pan), "motion": pytest.approx(0.05, rel=0.1), "static": False},
    ]
    assert result.exit_code == 1 and "none.mp4" in result.stderr
    assert '"static": true' in CliRunner().invoke(app, ["data", "camera", str(pan), "--max-motion=0.1"]).stdout
