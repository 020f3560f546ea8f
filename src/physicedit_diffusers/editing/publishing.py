"""Uploading a folder to the Hub, for `physicedit publish` and for `push_to_hub`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware, get_token, metadata_load
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import validate_repo_id

from .public_fields import filter_file

CARD = "README.md"
REPO_PLACEHOLDER = "OWNER/REPO"  # in a card; the upload puts the real name in its place
FREE_GPU = "zero-a10g"  # the Hub's name for ZeroGPU
LARGE_UPLOAD = 10**7  # bytes
# Files that loading reads if they are there, so an earlier upload's must go. A repo's other files are its owner's.
REPLACED_FILES = {
    "model": (
        "pytorch_lora_weights.safetensors",
        *(f"{part}/*" for part in ("transition_adapter", "teacher", "scheduler", "vae", "tokenizer", "processor")),
        *(f"{part}{form}/*" for part in ("transformer", "text_encoder") for form in ("", "_int8")),
    ),
    "dataset": ("data/images/*.parquet", "data/videos/*.parquet"),
    "space": ("physicedit_diffusers/*",),
}


@dataclass(frozen=True)
class Upload:
    folder: Path
    repo_id: str
    repo_type: str
    public: bool
    sizes: dict[str, int]
    replaces: tuple[str, ...]  # patterns of the repo's files that go unless the folder has them too
    hardware: str | None  # for a new Space
    moves_space: bool  # whether an existing Space gets that hardware too


class Uploaded(NamedTuple):
    url: str
    removed: list[str]


def plan_upload(
    folder: Path, repo_id: str, public: bool = False, repo_type: str | None = None, hardware: str | None = None
) -> Upload:
    """What would be uploaded. Hidden files, such as `.env` and resume state, stay behind. This needs no network."""
    validate_repo_id(repo_id)
    if "/" not in repo_id:
        raise ValueError(f"Name the repo as OWNER/NAME, not {repo_id}.")
    _refuse_local_base(folder)
    card = (metadata_load(folder / CARD) if (folder / CARD).is_file() else None) or {}
    repo_type = repo_type or _repo_type(folder, card)
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    sizes = {name.as_posix(): (folder / name).stat().st_size for name in names if not _stays_behind(name)}
    is_adapter_alone = repo_type == "model" and "model_index.json" not in sizes
    replaces = () if is_adapter_alone else (*REPLACED_FILES[repo_type], *_data_patterns(card.get("configs")))
    machine = _space_hardware(repo_type, card, hardware)
    return Upload(folder, repo_id, repo_type, public, sizes, replaces, machine, moves_space=bool(hardware))


def upload(plan: Upload, token: str | None = None, **commit: Any) -> Uploaded:
    """The repo changes in one commit, so nobody loads half of two uploads. A rerun skips what the Hub already has."""
    if not (token or get_token()):
        raise PermissionError("There is no Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi(token=token)
    repo: dict[str, Any] = {"repo_id": plan.repo_id, "repo_type": plan.repo_type}
    space: dict[str, Any] = (
        {"space_sdk": "gradio", "space_hardware": plan.hardware} if repo["repo_type"] == "space" else {}
    )
    try:
        url = api.create_repo(**repo, **space, private=not plan.public, exist_ok=True)
        is_private = api.repo_info(**repo).private
        if not is_private and not plan.public:
            raise ValueError(f"{plan.repo_id} exists and is public. To upload to it, pass --public or `private=False`.")
        if plan.moves_space:
            api.request_space_hardware(plan.repo_id, SpaceHardware(plan.hardware))
        removed = _commit_folder(api, plan, repo, commit)
        if is_private and plan.public:
            api.update_repo_settings(**repo, private=False)
    except HfHubHTTPError as error:
        if explanation := _explain_refusal(plan, error):
            raise PermissionError(explanation) from error
        raise
    return Uploaded(str(url), removed)


def push_saved(save: Callable[[str], None], repo_id: str, private: bool, token: str | None, **commit: Any) -> str:
    """Upload the model that `save` writes. A name with no owner is the user's own, as in diffusers."""
    if "/" not in repo_id:
        repo_id = HfApi(token=token).get_full_repo_name(repo_id)
    with TemporaryDirectory() as folder:
        save(folder)
        return upload(plan_upload(Path(folder), repo_id, private is False, "model"), token, **commit).url


def _commit_folder(api: HfApi, plan: Upload, repo: dict[str, Any], commit: dict[str, Any]) -> list[str]:
    """Returns the names of the files that it removed."""
    branch: dict[str, Any] = {key: commit.get(key) for key in ("revision", "create_pr")}
    additions = []
    for name, size in plan.sizes.items():
        additions.append(CommitOperationAdd(name, _get_public_content(plan, name)))
        if size > LARGE_UPLOAD:  # by itself, so that an interruption loses no more than this file
            api.preupload_lfs_files(additions=additions[-1:], **repo | branch)
    outdated = [
        name
        for name in api.list_repo_files(**repo, revision=branch["revision"])
        if name not in plan.sizes
        and not _stays_behind(Path(name))
        and any(fnmatchcase(name, pattern) for pattern in plan.replaces)
    ]
    options: dict[str, Any] = repo | {"commit_message": "Upload with physicedit-diffusers"} | commit
    api.create_commit(operations=[*additions, *map(CommitOperationDelete, outdated)], **options)
    return outdated


def _get_public_content(plan: Upload, name: str) -> bytes | Path:
    path = plan.folder / name
    if name == CARD:
        return path.read_bytes().replace(REPO_PLACEHOLDER.encode(), plan.repo_id.encode())
    try:
        content = filter_file(path, plan.repo_type)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON, so it cannot be checked for private fields: {error}") from error
    return path if content is None else content


def _explain_refusal(plan: Upload, error: HfHubHTTPError) -> str | None:
    if error.response.status_code in (401, 403):
        return (
            f"The Hub refused your token for {plan.repo_id}. It must be valid and allowed to write to "
            f"{plan.repo_id.partition('/')[0]}: see https://huggingface.co/settings/tokens."
        )
    if error.response.status_code == 402 and plan.repo_type == "space":
        remedy = (
            "A free personal account can have two, once its email is verified and it is 30 days old."
            if plan.hardware == FREE_GPU
            else f"A free account can have only ZeroGPU Spaces: pass --hardware {FREE_GPU}."
        )
        return (
            f"The Hub wants payment for a Space on {plan.hardware or 'its CPUs'}, and nothing was uploaded. {remedy} "
            f"It said: {error.server_message}"
        )
    return None


def _stays_behind(name: Path) -> bool:
    return any(part.startswith((".", "__pycache__")) for part in name.parts)


def _data_patterns(entry: Any) -> list[str]:
    """The paths in a dataset card's `configs`, where `data_files` is a pattern, or a list of patterns or splits."""
    if isinstance(entry, dict):
        return _data_patterns(entry.get("data_files") or entry.get("path"))
    if isinstance(entry, list):
        return [pattern for each in entry for pattern in _data_patterns(each)]
    return [entry] if entry else []


def _space_hardware(repo_type: str, card: dict[str, Any], asked: str | None) -> str | None:
    """A card can ask for the free GPU alone, so that no folder runs up a bill."""
    if asked and repo_type != "space":
        raise ValueError(f"--hardware is for a Space, and this folder is a {repo_type}.")
    if asked and asked not in (known := [kind.value for kind in SpaceHardware]):
        raise ValueError(f"--hardware must be one of {', '.join(known)}, not {asked}.")
    return asked or (FREE_GPU if card.get("suggested_hardware") == FREE_GPU else None)


def _refuse_local_base(folder: Path) -> None:
    index = folder / "model_index.json"
    base = index.is_file() and json.loads(index.read_bytes()).get("base_model")
    if base and Path(base).is_absolute():
        raise ValueError(
            f"This model names the local folder {base} as its base, which nobody else has. Give it a Hub id, with "
            "`base=` or: physicedit export MODEL NEW_DIR --base OWNER/BASE"
        )


def _repo_type(folder: Path, card: dict[str, Any]) -> str:
    if (folder / "model_index.json").is_file():
        return "model"
    if "sdk" in card:
        return "space"
    if "configs" in card:
        return "dataset"
    raise ValueError(
        f"{folder} is no finished model, dataset or Space folder: it has neither a model_index.json nor a README.md "
        "that declares `configs` or `sdk`. `physicedit export` makes a model of a checkpoint or a training step."
    )
