"""Refuses a side whose code would look in vain for a library or module that git ignores.

The user's own run finds that file. A side that lacks it may take a fallback without a word, and
then both sides would time the fallback.
"""

import ast
import fnmatch
import functools
import os
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crucible_timer.errors import CrucibleError
from crucible_timer.git import read_blobs
from crucible_timer.sides.build.recipe import Recipe
from crucible_timer.sides.build.targets import Target
from crucible_timer.sides.checkout import list_tree
from crucible_timer.sides.isolation.local_files import is_compiled

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_OPENS_LIBRARIES = re.compile(r"CDLL|[lL]oad_?[lL]ibrary|find_library|dlopen")
_RUNS_PROGRAMS = re.compile(r"\b(subprocess|os\.system)\b")
_COMPILER = re.compile(r"""["'/](g?cc|[gc]\+\+|clang\+*|nvcc|hipcc|c?make|ninja)["' ]""")
_TORCH_LOADER = re.compile(r"cpp_extension(\.| import .*)load")
_ONLY_A_VERSION = re.compile(r"_*(version|git_version|build_info)_*")


@dataclass(frozen=True)
class _Module:
    path: PurePosixPath
    text: str

    @functools.cached_property
    def _nodes(self) -> list[ast.AST]:
        try:
            return list(ast.walk(ast.parse(self.text)))
        except (SyntaxError, ValueError, RecursionError):
            return []

    @functools.cached_property
    def words(self) -> set[str]:
        """Its strings that could be a path or a name."""
        values = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return {value for value in values if isinstance(value, str) and len(value.split()) == 1}

    @functools.cached_property
    def imports(self) -> set[str]:
        """The dotted names that it imports, with their parents.

        A relative one starts at the repository's root.
        """
        names = [word.split(".") for word in self.words if "import_module" in self.text]
        for node in self._nodes:
            if isinstance(node, ast.Import):
                names += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = [*self.path.parts[: -node.level], *filter(None, [node.module])]
                names += [".".join([*start, alias.name]).split(".") for alias in node.names]
        return {".".join(name[: end + 1]) for name in names for end in range(len(name))}

    @functools.cached_property
    def compiles(self) -> bool:
        """Whether it may make what it loads, as a just-in-time loader does."""
        runs_compiler = _RUNS_PROGRAMS.search(self.text) and _COMPILER.search(self.text)
        return bool(runs_compiler or _TORCH_LOADER.search(self.text))


def require_ignored_code(
    recipe: Recipe, commit: str, ignored: Collection[str], target: Target
) -> None:
    """Raise if the suite's code names an ignored file that the build in `target` has not made."""
    repo = recipe.repo
    lacking = [path for path in map(PurePosixPath, ignored) if _can_be_loaded(repo, path)]
    built = _files_by_stem(target.packages, target.checkout) if lacking else {}
    lacking = [p for p in lacking if not any(_stands_for(one, p) for one in built[_stem(p.name)])]
    if not lacking:
        return
    modules = _modules_at(recipe, commit, ignored)
    uses = [(module, path) for path in lacking for module in modules if _names(module, path, repo)]
    reached = _reached(recipe, modules) if uses else set()
    for module, path in uses:
        if module in reached:
            if recipe.build:
                cure = f"`{recipe.build}` does not make it, so give --build a command that does"
            else:
                cure = 'Pass the command that makes it, as in --build "make" ("build" in a config)'
            raise CrucibleError(
                f"{module.path} uses {path}, which git ignores and the build of {commit[:8]} "
                f"lacks, so a fallback could be timed in its place. {cure}. If no command makes "
                f"it, run `git add --force {shlex.quote(str(path))}`"
            )


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _can_be_loaded(repo: Path, path: PurePosixPath) -> bool:
    if path.suffix == ".py":
        return not _ONLY_A_VERSION.fullmatch(path.stem) and path.parts[0] != "build"
    return path.suffix not in (".o", ".a") and is_compiled(repo / path)


def _files_by_stem(*folders: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for folder in folders:
        for at, _, names in os.walk(folder):
            for name in names:
                files[_stem(name)].append(Path(at, name))
    return files


def _stands_for(built: Path, ignored: PurePosixPath) -> bool:
    if ignored.suffix == ".py":
        return built.name == ignored.name and ignored.parent.name in ("", built.parent.name)
    return built.suffix not in (".o", ".a") and is_compiled(built)


def _modules_at(recipe: Recipe, commit: str, ignored: Collection[str]) -> list[_Module]:
    """The commit's modules, and the scripts that no commit holds."""
    repo, tree = recipe.repo, list_tree(recipe.repo, commit)
    blobs = {p: one.hash for p, one in tree.items() if p.suffix == ".py" and one.kind == "blob"}
    texts = dict(zip(blobs, read_blobs(repo, blobs.values()), strict=True))
    for file in (path for path in recipe.suite_paths if path.suffix == ".py" and path.is_file()):
        if (name := os.path.relpath(file, repo)) in ignored or not file.is_relative_to(repo):
            texts[PurePosixPath(name)] = file.read_bytes()
    return [_Module(path, text.decode(errors="replace")) for path, text in texts.items()]


def _names(module: _Module, path: PurePosixPath, repo: Path) -> bool:
    """Whether the module imports the file, or has its name in a string, and does not make it."""
    stem = path.parent.name if path.name == "__init__.py" else _stem(path.name)
    short, is_library = stem.removeprefix("lib"), bool(_LIBRARY.fullmatch(path.name))
    if (short not in module.text and f"*{path.suffix}" not in module.text) or module.compiles:
        return False
    if path.suffix == ".py":
        return not module.imports.isdisjoint(_import_names(path, repo, module.path.parent))
    if is_library and not module.imports.isdisjoint(_import_names(path, repo)):
        return True
    if path.suffix and not is_library and "write" in module.text:  # it may be a dump of its own
        return False
    names = {word.rpartition("/")[2] for word in module.words}
    if is_library and _OPENS_LIBRARIES.search(module.text) and names & {stem, short}:
        return True
    is_near = path.suffix and module.path.parent in path.parents
    patterns = [name for name in names if is_near and "*" in name and name.endswith(path.suffix)]
    return path.name in names or any(fnmatch.fnmatch(path.name, one) for one in patterns)


def _import_names(path: PurePosixPath, repo: Path, beside: PurePosixPath | None = None) -> set[str]:
    """The names by which a file can be imported. With `beside`, only from the usual folders."""
    parts = [part for part in (*path.parent.parts, _stem(path.name)) if part != "__init__"]
    starts = {"/".join(parts[:at]): at for at in range(len(parts))}
    return {
        ".".join(parts[at:])
        for folder, at in starts.items()
        if not (folder and (repo / folder / "__init__.py").exists())
        if beside is None or folder in ("", "src", "python", str(beside))
    } - sys.stdlib_module_names


def _reached(recipe: Recipe, modules: Collection[_Module]) -> set[_Module]:
    """The suite's own modules, and all that they import. A package counts as a whole."""
    repo = recipe.repo
    top_names = {one: set(map(_stem, _import_names(one.path, repo))) for one in modules}
    files = {one: Path(os.path.normpath(repo / one.path)) for one in modules}
    new = {one for one in modules if any(map(files[one].is_relative_to, recipe.suite_paths))}
    new, reached = new or set(modules), set[_Module]()
    while new:
        reached |= new
        imported = {name for module in new for name in module.imports}
        new = {module for module in modules if top_names[module] & imported} - reached
    return reached
