"""YAML configs, checked against typed settings."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """Base of everything that people write by hand: a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def load(cls, path: Path | None, **overrides: Any) -> Self:
        """Read a YAML file, if there is one. Overrides that are not `None` replace its top-level values."""
        values = (read_yaml(path) or {}) if path else {}
        if not isinstance(values, dict):
            raise ValueError(f"{path} must hold `key: value` lines.")
        given = {key: value for key, value in overrides.items() if value is not None}
        return cls.check(values | given, where=str(path or "The settings"))

    @classmethod
    def check(cls, values: Any, where: str) -> Self:
        """Validate `values`, with an error that names `where` and each faulty key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ValueError(f"{where}: {'; '.join(_describe(fault) for fault in error.errors())}") from error


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _SingleKeyLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error


class _SingleKeyLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"`{key.value}` is given a second time on line {key.start_mark.line + 1}.")
            seen.add(str(key.value))
        return node


def _describe(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"`{key}` is not a known key"
    message = fault["msg"].removeprefix("Value error, ")
    return f"`{key}`: {message}" if key else message
