import pytest

from physicedit_diffusers.training.config import TrainConfig
from tests.training.runs import save_clips


@pytest.fixture(autouse=True)
def _fresh(fresh_accelerate):
    pass


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Six clips in two shapes, with texts of different lengths."""
    return save_clips(tmp_path_factory.mktemp("clips"), [(32, 32), (48, 32), (32, 32)] * 2)


@pytest.fixture(scope="session")
def settings(small_base, small_dino, clips, tmp_path_factory):
    """The paper's recipe in small."""
    return {
        "base": str(small_base),
        "dataset": str(clips),
        "rank": 4,
        "num_queries": 4,
        "teacher": {"structure_encoder": str(small_dino), "structure_size": 32, "heads": 2, "head_width": 8},
        "learning_rate": 1e-3,
        "batch_size": 2,
        "max_steps": 2,
        "trackers": [],
        "validation": {"every": 0},
        "cache": str(tmp_path_factory.mktemp("features")),
    }


@pytest.fixture
def configure(settings, tmp_path):
    def configure(output="run", **changes):
        return TrainConfig(**settings | {"output": tmp_path / output} | changes)

    return configure
