"""The allow-list for everything that leaves the user's machine: result records, model configs and reports.

A field that is not listed here is dropped. Paths, hosts and error messages are never listed.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

# What a user or a model wrote. A result's record can leave these out.
PROMPT_FIELDS = {"instruction", "instructions", "negative_prompt", "reasoning"}
REVIEW_PROMPT_FIELDS = {"checks", "next_reasoning"}
RECORD_FIELDS = {
    *("format_version", "fingerprint", "sheet", "of", "review"),
    *("source", "source_digest", "references", "masked", "padding_mask_crop"),
    *("seed", "num_inference_steps", "steps", "true_cfg_scale", "guidance", "max_reasoning_tokens"),
    *("height", "width", "working_resolution", "keep_detail"),
    *("form", "speed", "fast", "loras", "lightning", "plain"),
}
REVIEW_FIELDS = {"critic", "status", "attempts"}
EVALUATION_FIELDS = {
    *("data", "split", "prompt_level", "wrong_instruction", "wrong_features", "base", "checkpoint", "weight_name"),
    *("reasoning", "transition_queries", "recurrent_queries", "keep_detail", "steps", "guidance", "seed"),
    *("speed", "reuse", "critic", "attempts"),
}
# A config's other keys are its class's arguments. Libraries put their bookkeeping under a leading underscore.
PRIVATE_CONFIG_FIELDS = {"_class_name", "_diffusers_version", "_base_depth", "_use_default_values"}
CONFIG_PATTERNS = ("model_index.json", "*config.json")
REPORT_FILE = "report.jsonl"
REPORT_FIELDS = {"id", "status", "detail"}  # of the clips that are rows of the dataset; the card counts the others


def filter_record(record: Mapping[str, Any], with_prompt: bool = True) -> dict[str, Any]:
    """The fields of `record` that a result file may hold."""
    public = _select_fields(record, RECORD_FIELDS | (PROMPT_FIELDS if with_prompt else set()))
    if "source" in public:  # version 0.2.0 wrote directories too
        public["source"] = PurePosixPath(public["source"]).name
    if "review" in public:
        review_fields = REVIEW_FIELDS | (REVIEW_PROMPT_FIELDS if with_prompt else set())
        public["review"] = _select_fields(public["review"], review_fields)
    return public


def filter_file(path: Path, repo_type: str) -> bytes | None:
    """The content to publish in place of a file's own, or `None` if the file needs no change."""
    if repo_type == "dataset" and path.name == REPORT_FILE:
        lines = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        rows = (_select_fields(line, REPORT_FIELDS) for line in lines if line.get("status") == "kept")
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if repo_type == "model" and any(map(path.match, CONFIG_PATTERNS)):
        config = json.loads(path.read_bytes())
        if (public := _filter_config(config)) != config:
            return (json.dumps(public, indent=2) + "\n").encode()
    return None


def filter_saved_configs(directory: Path) -> None:
    """Rewrite the configs that libraries have saved below `directory`, where they record the path of their source."""
    for path in (path for pattern in CONFIG_PATTERNS for path in directory.rglob(pattern)):
        if content := filter_file(path, "model"):
            path.write_bytes(content)


def get_public_name(name: str) -> str:
    """A Hub id as it is, and the last part of a path or URL. Servers such as vLLM name a local model by its path."""
    is_private = PureWindowsPath(name).anchor or name.startswith(("~", ".")) or "://" in name
    return PurePosixPath(name.replace("\\", "/").partition("?")[0]).name if is_private else name


def _filter_config(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: _filter_config(value)
        for key, value in config.items()
        if not key.startswith("_") or key in PRIVATE_CONFIG_FIELDS
    }


def _select_fields(values: Mapping[str, Any], fields: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in fields}
