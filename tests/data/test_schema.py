from collections import Counter

import pytest

from physicedit_diffusers.data.schema import FEATURES, Annotation, Principle, split_of, verification_score


@pytest.mark.parametrize(
    ("verdicts", "score"),
    [
        (["supported", "contradicted", "unknown", "supported"], 0.5),
        (["supported", "unchecked"], 1),
        (["unchecked"], None),
        ([], None),
    ],
)
def test_the_score_is_the_supported_share_of_checked_principles(verdicts, score):
    assert verification_score(Principle(id="rule", verdict=verdict) for verdict in verdicts) == score


def test_columns_are_the_annotation_with_its_images_and_score():
    others = {"source_image", "keyframes", "target_image", "verification_score"}
    assert set(FEATURES) == set(Annotation.model_fields) | others


def test_one_id_in_a_hundred_is_held_out():
    splits = Counter(split_of(f"Thermal_State/Phase/melting/{number}") for number in range(20_000))
    assert 160 < splits["validation"] < 240


def test_the_split_of_an_id_never_changes():
    assert [number for number in range(300) if split_of(str(number)) == "validation"] == [225, 299]
