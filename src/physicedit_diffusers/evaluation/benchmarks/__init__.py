"""Each benchmark's reader, layout and scoring."""

from .base import Benchmark
from .dataset import OwnDataset
from .gedit import GEditBench
from .imgedit import ImgEditBench
from .kris import KrisBench
from .picabench import PicaBench
from .rise import RiseBench

BENCHMARKS: dict[str, Benchmark] = {
    "picabench": PicaBench(),
    "kris": KrisBench(),
    "rise": RiseBench(),
    "imgedit": ImgEditBench(),
    "gedit": GEditBench(),
    "dataset": OwnDataset(),
}
