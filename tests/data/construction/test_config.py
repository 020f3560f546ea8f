from pathlib import Path

import pytest

from physicedit_diffusers.data.construction.build import Build
from physicedit_diffusers.data.construction.clips import Clip
from physicedit_diffusers.data.construction.config import BuildConfig, TransitionSettings
from physicedit_diffusers.data.construction.transitions import Catalogue
from physicedit_diffusers.data.schema import Principle

RECIPES = Path(__file__).parents[3] / "dataset_scripts"


def test_all_46_transitions_have_ten_subjects():
    assert [len(set(transition.subjects)) >= 10 for transition in Catalogue({}).select()] == [True] * 46


def test_changing_a_transition_keeps_the_rest_of_it():
    melting = Catalogue({"Melting": TransitionSettings(subjects=["gallium"])}).find("melting")
    assert (melting.name, melting.subjects, melting.domain, melting.deforms) == (
        "melting",
        ("gallium",),
        "thermal",
        True,
    )


def test_the_papers_recipe_has_the_papers_size(tmp_path):
    job = Build(BuildConfig.load(RECIPES / "paper.yaml", output=tmp_path))
    assert [step.to_do for step in job.funnel(job.survey())] == [46_000] * 7


def test_the_footage_recipe_loads():
    job = Build(BuildConfig.load(RECIPES / "footage.yaml"))
    assert job.stages[0].name == "keyframes" and job.catalogue.find("Dissolving").deforms


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts": None}, "either `footage`"),
        ({"prompts": None, "footage": "clips", "only": ["melting"]}, "`only` applies to generated clips"),
        ({"prompts": None, "footage": "no such folder"}, "none lies in no such folder"),
        ({"only": ["meltin"]}, "did you mean `melting`"),
        ({"transitions": {"rusting": {"subjects": ["nail"]}}}, "needs a `domain`"),
        ({"transitions": {"rusting": {"domain": "material", "sub_domain": "corrosion"}}}, "needs `subjects`"),
        ({"videos": {"num_frames": 48}}, "multiple of 4"),
        ({"camera": {"threshold": 1}}, "`camera.threshold` is not a known key"),
    ],
)
def test_a_faulty_recipe_is_explained(project, changes, message):
    with pytest.raises(ValueError, match=message):
        project.build("--dry-run", **{"footage": None, "prompts": project.chat} | changes)


def test_keys_of_format_1_stay_put(tmp_path):
    """If these change, people's finished work is computed again. Only a new wording should change one."""
    chat = {"model": "physicist"}
    job = Build(BuildConfig(output=tmp_path, prompts=chat, principles=chat, verification=chat, annotation=chat))
    clip = Clip("melting/00000", job.catalogue.find("melting"), prompt="Ice melts.", checksum="0")
    clip.principles = [Principle(id="flows", instruction="Water flows.", verdict="supported")]
    keys = [stage.key(clip)[:8] for stage in job.stages if stage.name != "keyframes"]
    assert keys == ["ce750596", "e6735925", "aa688507", "7ed2fd39", "90794f1d", "1077966a"]
