"""The figures that the paper (arXiv 2602.21778) reports. None was measured by this project."""

from typing import NamedTuple

MODELS = ("Qwen-Image-Edit", "PhysicEdit")


class Published(NamedTuple):
    source: str
    figures: dict[str, tuple[float, float]]
    """By group, for each of `MODELS`."""


PAPER = {
    "picabench": Published(
        "tables 1 and 3: superficial prompts, judged by GPT-5",
        {
            "Overall": (61.26, 64.86),
            "Optics": (64.29, 68.19),
            "Light Propagation": (62.95, 64.88),
            "Light Source Effects": (61.19, 76.16),
            "Reflection": (62.90, 67.72),
            "Refraction": (55.26, 62.22),
            "Mechanics": (55.04, 59.79),
            "Deformation": (48.66, 60.76),
            "Causality": (48.95, 59.23),
            "State": (62.85, 65.10),
            "Global": (67.33, 67.67),
            "Local": (54.89, 60.52),
        },
    ),
    "kris": Published(
        "table 2",
        {
            "Overall": (65.56, 72.16),
            "Factual": (76.00, 78.29),
            "Attribute Perception": (75.48, 77.64),
            "Spatial Perception": (80.58, 81.67),
            "Temporal Prediction": (71.73, 76.13),
            "Conceptual": (61.22, 72.27),
            "Social Science": (65.78, 74.49),
            "Natural Science": (59.75, 71.57),
            "Procedural": (60.61, 64.06),
            "Logical Reasoning": (52.25, 59.02),
            "Instruction Decomposition": (71.76, 70.81),
        },
    ),
    "imgedit": Published(
        "table 6, judged by GPT-4.1",
        {
            "Overall": (4.35, 4.40),
            "Add": (4.32, 4.36),
            "Adjust": (4.36, 4.32),
            "Extract": (4.04, 3.95),
            "Replace": (4.64, 4.71),
            "Remove": (4.52, 4.57),
            "Background": (4.37, 4.35),
            "Style": (4.84, 4.88),
            "Hybrid": (3.39, 3.54),
            "Action": (4.71, 4.91),
        },
    ),
    "gedit": Published(
        "table 6, judged by GPT-4.1",
        {"Overall": (7.56, 7.87), "Semantic consistency": (8.00, 8.68), "Perceptual quality": (7.86, 7.54)},
    ),
    "rise": Published(
        "table 7",
        {
            "Overall": (8.9, 18.6),
            "Temporal": (4.7, 21.2),
            "Causal": (10.0, 23.3),
            "Spatial": (17.0, 25.0),
            "Logical": (2.4, 3.5),
        },
    ),
}
