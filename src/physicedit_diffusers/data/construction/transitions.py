"""The transitions of a build: the paper's, with the config's changes and additions."""

from difflib import get_close_matches
from importlib.resources import files

import yaml

from ..taxonomy import TRANSITIONS, canonical_name
from .config import TransitionSettings


class Transition(TransitionSettings):
    name: str

    @classmethod
    def unlisted(cls, name: str) -> "Transition":
        return cls(name=name, domain="other", sub_domain="other")


class Catalogue:
    """Finds a transition however its name is spelt: `Light_Reflection` is `light reflection`."""

    def __init__(self, changes: dict[str, TransitionSettings]) -> None:
        pools = yaml.safe_load(files(__package__).joinpath("transitions.yaml").read_bytes())
        self._by_name = {
            name: Transition(name=name, domain=category.domain, sub_domain=category.sub_domain, **pools[name])
            for name, category in TRANSITIONS.items()
        }
        for name, change in changes.items():
            known = self.find(name)
            if not known and not (change.domain and change.sub_domain):
                raise ValueError(f"The new transition `{name}` needs a `domain` and a `sub_domain`.{self._hint(name)}")
            values = (known.model_dump() if known else {"name": name}) | change.model_dump(exclude_unset=True)
            values |= {level: canonical_name(values[level]) for level in ("domain", "sub_domain")}
            self._by_name[_spelling(name)] = Transition(**values)

    def find(self, name: str) -> Transition | None:
        return self._by_name.get(_spelling(name))

    def select(self, names: tuple[str, ...] = ()) -> list[Transition]:
        """The named transitions, or all."""
        if unknown := [name for name in names if not self.find(name)]:
            raise ValueError(self.unknown(unknown[0]))
        wanted = set(map(_spelling, names))
        return [transition for name, transition in self._by_name.items() if name in wanted or not wanted]

    def unknown(self, name: str) -> str:
        return f"`{name}` is no known transition; add it under `transitions`.{self._hint(name)}"

    def _hint(self, name: str) -> str:
        return "".join(f" Or did you mean `{match}`?" for match in get_close_matches(name, self._by_name, n=1))


def _spelling(name: str) -> str:
    return " ".join(canonical_name(name).casefold().replace("_", " ").replace("-", " ").split())
