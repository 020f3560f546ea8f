import pytest

from physicedit_diffusers.settings import Settings


class Recipe(Settings):
    rate: float = 1
    name: str = ""


def load(tmp_path, content, **overrides):
    (tmp_path / "recipe.yaml").write_bytes(content)
    return Recipe.load(tmp_path / "recipe.yaml", **overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    assert load(tmp_path, "rate: 5e-5\r\nname: café\r\n".encode(encoding)) == Recipe(rate=5e-5, name="café")


def test_given_overrides_win(tmp_path):
    assert load(tmp_path, b"rate: 2\nname: a", rate=3, name=None) == Recipe(rate=3, name="a")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"rat: 1", "`rat` is not a known key"), (b"rate: 1\nrate: 2", "second time on line 2"), (b"- 1", "key: value")],
)
def test_faults_are_named(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, content)
