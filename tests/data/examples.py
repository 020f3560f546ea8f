"""Small examples for packing, with no clip behind them."""

from PIL import Image

from physicedit_diffusers.data.packing import Example, Footage, Provenance
from physicedit_diffusers.data.schema import Annotation

PROVENANCE = Provenance("Kitchen", clips="Filmed by the owner.", annotations="Model-made, by a local model.")


def footage():
    return Footage([Image.new("RGB", (16, 16), (30 * index, 0, 0)) for index in range(8)], b"clip")


def example(row_id, load=footage, **fields):
    labels = {"domain": "thermal", "sub_domain": "phase", "transition": "melting", "instruction": "Melt the ice"}
    return Example(Annotation(id=str(row_id), **labels | fields), load, stamp="")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
