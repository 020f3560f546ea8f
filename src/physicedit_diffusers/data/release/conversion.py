"""From the authors' release to a `datasets` repo, with every clip accounted for."""

import logging
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from ..packing import Example, Footage, Outcome, Provenance, check_destination, finished_rows, pack
from ..taxonomy import TAXONOMY, Category, canonical_name
from ..video import read_frames
from .side_files import ANNOTATIONS, DROP_LIST, read_annotations, read_drop_list
from .trees import Tree, open_tree

logger = logging.getLogger(__name__)

# ViPE's output, which has .mp4 files of its own.
VIPE_FOLDERS = {"pose", "intrinsics", "mask", "rgb", "vipe"}

PROVENANCE = Provenance(
    title="PhysicTran38K",
    clips="Model-made, not filmed: the paper's authors generated them with Wan2.2-T2V-A14B and filtered them with "
    "models. The physics that they show can be wrong.",
    annotations="Model-made: language and vision models wrote the prompts, instructions, reasoning, principles and "
    "verdicts.",
    credit="All clips and annotations come from the authors' release, "
    "[metazlb/PhysicTran38K](https://huggingface.co/datasets/metazlb/PhysicTran38K), whose licence applies. This "
    "copy leaves out the clips on their drop lists and adds frames, scores and splits. Please cite their paper.",
)


def convert(
    release: str | Path, folder: Path, domains: Collection[str] = (), limit: int | None = None, shrink: bool = False
) -> list[Outcome]:
    """Convert the release, from a folder or a Hub id, and return the report. A rerun resumes.

    `domains` keeps only those; `limit` stops at that many annotated clips that are not on a drop list. Only with
    `shrink` may an earlier dataset in `folder` lose rows other than those on a drop list.
    """
    chosen = {canonical_name(domain) for domain in domains}
    if unknown := sorted(chosen - TAXONOMY.keys()):
        raise ValueError(f"`{unknown[0]}` is not a domain. Choose from: {', '.join(TAXONOMY)}.")
    check_destination(folder)
    tree = open_tree(release)

    examples: list[Example] = []
    left_out: list[Outcome] = []
    for clip in tqdm(_clips(tree, chosen, PurePosixPath()), desc="Listing", unit="clip"):
        if isinstance(clip, Outcome):
            left_out.append(clip)
            continue
        examples.append(clip)
        if len(examples) == limit:
            break
    if not examples and not left_out:
        of_domains = f" of {', '.join(sorted(chosen))}" if chosen else ""
        raise ValueError(f"{release} has no clips{of_domains}. They lie at <Domain>/<SubDomain>/<transition>/N.mp4.")

    return pack(examples, folder, PROVENANCE, left_out, tree.workers, finished_rows(folder) if shrink else ())


def _clips(tree: Tree, domains: set[str], folder: PurePosixPath) -> Iterator[Example | Outcome]:
    """Walk in the order of names, listing no folder before it is needed."""
    listing = tree.list(folder)
    clips = {PurePosixPath(name).stem: name for name in listing.files if name.lower().endswith(".mp4")}
    clips = {stem: name for stem, name in clips.items() if not stem.startswith(".")}
    if ANNOTATIONS in listing.files or (any(map(str.isdecimal, clips)) and len(folder.parts) > 1):
        yield from _transition_clips(tree, domains, folder, listing.files, clips)
        return
    for name in sorted(listing.folders):
        is_other_domain = domains and canonical_name(name) in TAXONOMY.keys() - domains
        if not (name.startswith(".") or name in VIPE_FOLDERS or is_other_domain):
            yield from _clips(tree, domains, folder / name)


def _transition_clips(
    tree: Tree, domains: set[str], folder: PurePosixPath, stamps: dict[str, str], clips: dict[str, str]
) -> Iterator[Example | Outcome]:
    names = ("unknown", "unknown", "unknown", *(tree.root / folder).parts)[-3:]
    category = Category(*map(canonical_name, names))
    if domains and category.domain not in domains:
        return
    lines, broken = read_annotations(tree.read(folder / ANNOTATIONS) if ANNOTATIONS in stamps else b"")
    if DROP_LIST not in stamps:
        logger.warning("%s has no %s, so none of its clips is dropped.", folder, DROP_LIST)
    dropped = read_drop_list(tree.read(folder / DROP_LIST), folder / DROP_LIST) if DROP_LIST in stamps else set()
    why_no_line = f"{ANNOTATIONS} has no line for it" if ANNOTATIONS in stamps else f"{ANNOTATIONS} is missing"
    if broken:
        why_no_line += f"; broken lines: {', '.join(map(str, broken[:10]))}{', ...' if broken[10:] else ''}"

    numbers = {stem: int(stem) for stem in clips if stem.isdecimal()}
    fileless = {str(number): number for number in lines.keys() - numbers.values()}
    numbers |= fileless
    for stem in sorted(clips.keys() | fileless, key=lambda stem: (len(stem), stem)):
        row_id = "/".join([*names, stem])
        if stem in dropped:
            yield Outcome(row_id, "dropped", f"named in {DROP_LIST}")
        elif numbers.get(stem) not in lines:
            yield Outcome(row_id, "unannotated", why_no_line)
        elif stem in fileless:
            yield Outcome(row_id, "unreadable", "the clip has an annotation but no file")
        else:
            annotation = lines[numbers[stem]].annotation(row_id, category)
            yield Example(annotation, partial(_load, tree, folder / clips[stem]), stamps[clips[stem]])


def _load(tree: Tree, path: PurePosixPath) -> Footage:
    clip = tree.read_clip(path)
    return Footage(read_frames(clip), clip)
