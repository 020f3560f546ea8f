"""Whether a run's images were made in the way that is asked for now."""

from dataclasses import replace

from huggingface_hub.errors import RevisionNotFoundError

from ..editing.hub.sources import locate
from ..fitting.files import ModelFiles
from .run import Manifest


def differences(stored: Manifest, asked: Manifest, files: ModelFiles) -> list[str]:
    """Each as `seed 1, not 2`."""
    old, new = stored.decisive, asked.decisive
    if stored.version == 1 and not asked.setup.weight_name:
        old |= {role: new[role] for role in asked.weights if _had_identity(asked, files, role, old[role])}
    return [f"{name} {old[name]}, not {new[name]}" for name in new if old[name] != new[name]]


def _had_identity(asked: Manifest, files: ModelFiles, role: str, identity: str | None) -> bool:
    """Format 1 knew a model by its Hub commit, or by a digest of its weights alone."""
    source = locate(getattr(asked.setup, role))
    if source.identity == identity or not (source.commit and identity):
        return source.identity == identity
    try:
        then = replace(files, **{role: locate(source.name, revision=identity)})  # type: ignore[arg-type]
        return then.identities()[role] == asked.weights[role]
    except (RevisionNotFoundError, ConnectionError):
        return False
