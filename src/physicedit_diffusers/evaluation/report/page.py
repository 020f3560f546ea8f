"""Putting the page together."""

from collections.abc import Sequence
from pathlib import Path

from ...editing.public_fields import get_public_name
from ...pages import Collection, Page, check_replaceable
from ..run import Run
from .cases import case_items, category_of
from .chart import Chart
from .comparison import Comparison
from .findings import caveats, verdict
from .paper import MODELS, PAPER
from .settings import settings_table

PAPERS_METRICS = ("official", "built_in")  # on the scale of the paper's figures


def write_report(
    runs: Sequence[Run], path: Path, single_file: bool = False, gallery_size: int | None = None
) -> tuple[Page, str]:
    """Return the page and its verdict. A `gallery_size` makes it a single file."""
    check_replaceable(path)
    comparison, published = Comparison(runs), PAPER.get(runs[0].setup.benchmark)
    page = Page(path, str(__package__), single_file or gallery_size is not None)
    page.environment.globals |= {"run_names": list(comparison.runs), "category_of": category_of}
    page.environment.filters["public_name"] = get_public_name
    first, finding = next(iter(comparison.sections), None), verdict(comparison)
    page.write(
        "page.html.jinja",
        Collection(case_items(comparison, page, gallery_size), "cases"),
        comparison=comparison,
        verdict=finding,
        caveats=caveats(comparison),
        chart=first and Chart(first, published if first.kind in PAPERS_METRICS else None),
        settings=settings_table(list(runs)),
        published=published,
        papers_models=MODELS,
        papers_metrics=PAPERS_METRICS,
        is_single_file=page.single_file,
    )
    return page, finding
