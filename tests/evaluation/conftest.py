import datasets
import pytest

from tests.browser import browser, visit  # noqa: F401
from tests.evaluation.stand_ins import PICABENCH_ROWS, write_dataset, write_picabench


@pytest.fixture(scope="session")
def datasets_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("datasets")


@pytest.fixture(autouse=True)
def _shared_datasets_cache(datasets_cache, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", datasets_cache)


@pytest.fixture(scope="session")
def picabench(tmp_path_factory):
    return write_picabench(tmp_path_factory.mktemp("picabench"), PICABENCH_ROWS)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))
