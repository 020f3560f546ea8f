"""Reference files that lie beside a maintainer's checkout. A plain clone lacks them, so their tests skip."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference files at ../shared are absent")
