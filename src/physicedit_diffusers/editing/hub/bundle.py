"""This package as the one file that diffusers loads from a model repo."""

import ast
import re
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

BUNDLE_HEADER = (
    '"""PhysicEdit for diffusers. Generated from `physicedit_diffusers.editing` (Apache-2.0); change it there."""\n'
)
SECTION_RULE = "\n\n# " + "=" * 40 + " "
OWN_IMPORTS = re.compile(r"^from \.[\w.]* import (\([^)]*\)|.*)\n", re.MULTILINE)
# Read now, because diffusers overwrites this file when it loads another local folder.
OWN_SOURCE = Path(__file__).read_text(encoding="utf-8")


@cache
def bundle_source() -> str:
    """The modules of all folders, joined in the order of their imports. A bundle returns itself."""
    if OWN_SOURCE.startswith(BUNDLE_HEADER):
        return OWN_SOURCE
    package = Path(__file__).parents[1]
    paths = {".".join(path.relative_to(package).with_suffix("").parts): path for path in package.rglob("[!_.]*.py")}
    return join_modules({name: paths[name].read_text(encoding="utf-8") for name in sorted(paths)})


def partial_bundle(*modules: str) -> str:
    """Some modules of the bundle, which together import no other."""
    sections = (section.split("\n", 1) for section in bundle_source().split(SECTION_RULE)[1:])
    return BUNDLE_HEADER + "".join(f"{SECTION_RULE}{name}\n{source}" for name, source in sections if name in modules)


def join_modules(sources: dict[str, str]) -> str:
    """`sources` is keyed by dotted names within the package."""
    needs: dict[str, list[str]] = {}
    meanings: set[tuple[str, str]] = set()
    for module, source in sources.items():
        statements = ast.parse(source).body
        needs[module] = [
            _target(node, module) for node in statements if isinstance(node, ast.ImportFrom) and node.level
        ]
        meanings.update(pair for node in statements for pair in _bound_names(node, module))
    if clashes := [name for name, count in Counter(name for name, _ in meanings).items() if count > 1]:
        raise ValueError(f"These top-level names mean different things in different modules: {sorted(clashes)}")

    order = TopologicalSorter(needs).static_order()
    return BUNDLE_HEADER + "".join(f"{SECTION_RULE}{name}\n{OWN_IMPORTS.sub('', sources[name])}" for name in order)


def _target(node: ast.ImportFrom, module: str) -> str:
    """The module that a relative import names."""
    if node.module is None or any(alias.asname for alias in node.names):
        raise ValueError(f"{module} must import the package's names one by one, and without `as`.")
    folder = f"package.{module}".rpartition(".")[0]
    return resolve_name("." * node.level + node.module, folder).removeprefix("package.")


def _bound_names(node: ast.stmt, module: str) -> list[tuple[str, str]]:
    """Each top-level name that a statement binds, with where its value comes from."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [(name, module)]
        case ast.Assign(targets=targets):
            names = (part for target in targets for part in ast.walk(target))
            return [(part.id, module) for part in names if isinstance(part, ast.Name)]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases, level=0):
            return [(alias.asname or alias.name, f"{getattr(node, 'module', '')}.{alias.name}") for alias in aliases]
    return []
