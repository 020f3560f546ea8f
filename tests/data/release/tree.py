"""A small tree in the shape of the authors' release, with one of everything that can go wrong."""

import json

from tests.data.clips import numbered_clip

MELTING = "Thermal_State/Phase/melting"
FOLDERS = {
    "Biological_State/Vital/alive to dead plant": ("biological", "vital", "alive to dead"),
    "Material_State/Surface_Condition/scractching_abrasion": ("material", "surface condition", "abrasion"),
    "Mechanical_State/Positional/Wobbling": ("mechanical", "positional", "Wobbling"),
    "Optical_State/LightInteraction/occlusion": ("optical", "light interaction", "occlusion"),
    MELTING: ("thermal", "phase", "melting"),
}
HELD_OUT = f"{MELTING}/28"
KEPT = [*(f"{folder}/{number}" for folder in FOLDERS for number in (0, 10)), HELD_OUT]


def first_frame(row_id):
    """Each clip numbers its frames from a start of its own, so frames from the wrong clip show."""
    return 50 * KEPT.index(row_id)


def line(number, **changes):
    fields = {
        "idx": number,
        "prompt": "An ice cube on a warm plate.",
        "state": "Thermal State",
        "transition": "melting",
        "edit_instruction": f"Make change {number}, at 20 °C",
        "triplet": {
            "first_state_prompt": "Before.",
            "middle_transition_prompt": "During.\u2028Still during.",
            "final_state_prompt": "After.",
        },
        "stage_a": {
            "principles": [
                {"id": "shrinks", "instruction": "The solid shrinks.", "visual_cues": ["edges"], "priority": "high"},
                {"id": "pools", "instruction": "Liquid gathers.", "priority": "high"},
                {"id": "shines", "instruction": "It looks wet.", "priority": "low"},
            ]
        },
        "stage_b": {
            "rule_checks": [
                {"id": "pools", "result": "contradicted", "comment": "The plate stays dry."},
                {"id": "shrinks", "result": "supported", "evidence_frames": [2, 5]},
            ]
        },
    }
    return json.dumps(fields | changes, ensure_ascii=False)


def write_release(root):
    for row_id in KEPT:
        numbered_clip(root / f"{row_id}.mp4", first=first_frame(row_id))
    spare = (root / f"{HELD_OUT}.mp4").read_bytes()
    for folder in FOLDERS:
        lines = [line(number) for number in (0, 1, 10)]
        if folder == MELTING:
            lines += [line(3)[:50], line(4), line(5), line(28)]
        (root / folder / "unified_output_new_qwen.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
        (root / folder / "final_filter_videos.txt").write_text("1.mp4\n")
        (root / folder / "filtered_videos.txt").write_text("0.mp4\n")
        for name in ("1.mp4", "._0.mp4", "rgb/0.mp4", "vipe/7.mp4", "pose/0.npz", "metadata.json"):
            (root / folder / name).parent.mkdir(exist_ok=True)
            (root / folder / name).write_bytes(spare)
    for name, content in {"2.mp4": spare, "3.mp4": spare, "4.mp4": spare[:900]}.items():
        (root / MELTING / name).write_bytes(content)
    (root / "README.md").write_text("The release.")
    return root
