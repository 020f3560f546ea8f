"""The authors' release, a tree of loose clips and side files, and its conversion."""

from .conversion import convert

__all__ = ["convert"]
