from collections import Counter

import pytest

from physicedit_diffusers.data.taxonomy import TAXONOMY, TRANSITIONS, canonical_name


def test_counts_are_those_of_the_papers_table_5():
    transitions = Counter(category.domain for category in TRANSITIONS.values())
    assert {domain: (len(TAXONOMY[domain]), transitions[domain]) for domain in TAXONOMY} == {
        "mechanical": (3, 12),
        "biological": (5, 12),
        "thermal": (2, 8),
        "optical": (3, 8),
        "material": (3, 6),
    }


def test_every_name_is_found_in_any_style():
    for name in {name for category in TRANSITIONS.values() for name in category}:
        styles = [name.upper(), name.replace(" ", "-"), name.title().replace(" ", ""), f"{name.title()}_State"]
        assert {canonical_name(style) for style in styles} == {name}


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("scractching_abrasion", "abrasion"), ("Alive to dead plant", "alive to dead"), ("Rust_Growth", "Rust_Growth")],
)
def test_the_releases_spellings_are_known_and_others_are_kept(spelling, name):
    assert canonical_name(spelling) == name
