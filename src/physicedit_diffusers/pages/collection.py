"""The items of a page, and the index with which its script finds them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

BATCH = 100  # items in a file, which the browser reads when one of them is shown


@dataclass(frozen=True)
class Item:
    id: str
    html: Markup
    """From `Page.render`. Its first heading names it in the large view."""
    text: str = ""
    """What a search looks at, beside its id and its facets' values."""
    facets: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """Each name becomes a filter. An item may have several values, or none."""
    ranks: Mapping[str, float] = field(default_factory=dict)
    """Each name becomes an order, with the highest rank first. The first name is the default."""


@dataclass(frozen=True)
class Collection:
    items: Iterable[Item]
    """Read once, so a generator keeps only one batch of markup in memory."""
    noun: str = "items"
    per_page: int = 20

    def index(self, store: Callable[[list[str]], str | list[str]]) -> dict[str, Any]:
        """What `collection.js` reads. `store` turns a batch of markup into its address, or returns it."""
        ids, texts, batches, batch = [], [], [], []
        facets: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        ranks: dict[str, dict[int, float]] = defaultdict(dict)
        for number, item in enumerate(self.items):
            ids.append(item.id)
            texts.append(item.text)
            for name, values in item.facets.items():
                for value in [values] if isinstance(values, str) else set(values):
                    facets[name][value].append(number)
            for name, rank in item.ranks.items():
                ranks[name][number] = rank
            batch.append(str(item.html))
            if len(batch) == BATCH:
                batches.append(store(batch))
                batch = []
        return {
            "noun": self.noun,
            "perPage": self.per_page,
            "batchSize": BATCH,
            "ids": ids,
            "texts": texts,
            "facets": [[name, sorted(members.items())] for name, members in facets.items()],
            "orders": [[name, _in_order(by_item, len(ids))] for name, by_item in ranks.items()],
            "batches": [*batches, store(batch)] if batch else batches,
        }


def link_to(item: str | None = None, **filters: str) -> str:
    """The address, within the page, of one item or of those that have these facets' values."""
    return "#" + urlencode({"item": item} if item is not None else filters or {"page": 1})


def _in_order(ranks: dict[int, float], count: int) -> list[int]:
    """Items without a rank come last."""
    return sorted(range(count), key=lambda number: (number not in ranks, -ranks.get(number, 0)))
