"""The paper's physical transitions (appendix A): 5 domains, 16 sub-domains, 46 transitions."""

import re
from typing import NamedTuple

TAXONOMY = {
    "mechanical": {
        "positional": ("translation", "rotation", "oscillation", "gravity", "buoyancy"),
        "motion": ("motion direction change",),
        "structural": ("compression", "tension", "bending", "torsion", "fracture", "collapse"),
    },
    "biological": {
        "vital": ("alive to dead",),
        "growth": ("decay", "fruit ripening", "germination", "mature to flower", "seedling to mature"),
        "functional": ("active to dormant", "dormant to active"),
        "health": ("disease to health", "health to disease"),
        "surface biological": ("mold growth", "moss algae growth"),
    },
    "thermal": {
        "temperature": ("cooling", "heating"),
        "phase": ("condensation", "deposition", "evaporation", "freezing", "melting", "sublimation"),
    },
    "optical": {
        "light interaction": (
            "light color change",
            "light direction change",
            "light intensity change",
            "light temperature change",
            "occlusion",  # in the release, but missing from the appendix
        ),
        "transparency": ("clear to translucent",),
        "light path change": ("light reflection", "light refraction"),
    },
    "material": {
        "integrity": ("intact to broken",),
        "surface condition": ("coating peeling", "abrasion", "weathering"),
        "mechanical property": ("hardening", "softening"),
    },
}

RELEASE_SPELLINGS = {
    "active to dormant animal": "active to dormant",
    "dormant to active animal": "dormant to active",
    "alive to dead plant": "alive to dead",
    "scractching abrasion": "abrasion",
}


class Category(NamedTuple):
    domain: str
    sub_domain: str
    transition: str


TRANSITIONS = {
    transition: Category(domain, sub_domain, transition)
    for domain, sub_domains in TAXONOMY.items()
    for sub_domain, transitions in sub_domains.items()
    for transition in transitions
}


def canonical_name(name: str) -> str:
    """The taxonomy's spelling of a name at any level: `Optical_State` is `optical`. Unknown names stay as they are."""
    return _NAMES.get(_letters(name), name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()).removesuffix("state")


_NAMES = {_letters(name): name for category in TRANSITIONS.values() for name in category}
_NAMES |= {_letters(spelling): name for spelling, name in RELEASE_SPELLINGS.items()}
