"""What the reports share: a page with styles, a collection to search and filter, and a large view of its pictures."""

from .collection import Collection, Item
from .page import Page, check_replaceable

__all__ = ["Collection", "Item", "Page", "check_replaceable"]
