"""Reading and writing `config.yaml`."""

import ast
import inspect
import json
import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from cueline.daemon.settings import Section, Settings
from cueline.store import disk
from cueline.store.errors import CuelineError

_PREFIX = "CUELINE_"
_MAX_BYTES = 2**16
_URL_KEYS = {"url", "sources", "publish"}
_HEADER = """\
# cueline's settings. Relative paths start at this file's folder. Restart the daemon after a change.
# An environment variable overrides a key: CUELINE_SERVE__PORT=9000 sets serve.port.
"""

Tree = dict[str, Any]


class ConfigError(CuelineError):
    pass


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        """Refuse a repeated key, where YAML would silently drop the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!r} is given twice; merge the two"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse aliases: no setting needs one, and nested ones grow without bound."""
        if self.check_event(yaml.AliasEvent):
            mark = self.peek_event().start_mark
            raise yaml.MarkedYAMLError(problem="put quotes around a leading *", problem_mark=mark)
        return super().compose_node(parent, index)


def load(path: Path) -> Settings:
    """The file's settings, overridden by the environment."""
    return validated(path, read(path), environment())


def read(path: Path) -> Tree:
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name its config file: -c {path / 'config.yaml'}")
    if not path.is_file():
        raise ConfigError(
            f"There is no {path}. Change to your project's folder, name its file with -c, "
            "or start one with `cueline init DIR --source FILE`."
        )
    if path.stat().st_size > _MAX_BYTES:
        raise ConfigError(f"{path} is over {_MAX_BYTES // 1024} KiB, too large for a config file.")
    try:
        with path.open("rb") as file:
            tree = yaml.load(file, _Loader) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} must hold lines of `key: value`.")
    return tree


def environment() -> Tree:
    """Reads CUELINE_A__B=1 as {"a": {"b": "1"}}. CUELINE_X is ignored unless X is a setting."""
    tree: Tree = {}
    for name, text in os.environ.items():
        keys = name.removeprefix(_PREFIX).lower().split("__")
        if name.startswith(_PREFIX) and (len(keys) > 1 or keys[0] in Settings.model_fields):
            value: Any = None if text in ("", "null") else text
            for key in reversed(keys):
                value = {key: value}
            tree = _merge(tree, value)
    return tree


def validated(path: Path, *layers: Tree) -> Settings:
    """Settings from layers of values. Later layers override earlier ones."""
    try:
        return Settings.model_validate(reduce(_merge, layers))
    except ValidationError as error:
        problems = (_explain(problem, path) for problem in error.errors())
        raise ConfigError("\n".join(problems)) from None


def write(path: Path, settings: Settings) -> None:
    """A new file is private, since its URLs may hold secrets."""
    with disk.replacing(path, disk.PRIVATE_FILE) as draft:
        draft.write_text(render(settings), encoding="utf-8")


def render(settings: Settings) -> str:
    return _HEADER + "\n".join(_lines(settings, "")) + "\n"


def _lines(section: Section, indent: str) -> Iterator[str]:
    plain = section.model_dump(mode="json")
    for name in type(section).model_fields:
        if isinstance(value := getattr(section, name), Section):
            yield f"\n{indent}{name}:"
            yield from _lines(value, indent + "  ")
        else:
            text = json.dumps(plain[name], ensure_ascii=False).removesuffix(".0")
            yield f"{indent}# {_docstrings(type(section))[name]}\n{indent}{name}: {text}"


@cache
def _docstrings(section: type[Section]) -> dict[str, str]:
    """The docstring of each key. Pydantic would parse them at every start, which takes 50 ms."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    return {
        ast.unparse(key.target): ast.literal_eval(text.value)
        for key, text in pairwise(ast.iter_child_nodes(definition))
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _merge(base: Tree, over: Tree) -> Tree:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both else value
    return merged


def _explain(problem: Mapping[str, Any], path: Path) -> str:
    keys = [str(key) for key in problem["loc"]]
    variable = _PREFIX + "__".join(keys).upper()
    origin = next((name for name in os.environ if name.startswith(variable)), path)
    if problem["type"] == "extra_forbidden":
        fix = f"There is no such key. {_suggest(keys)}"
    elif problem["type"] == "model_type":
        fix = f"It is a section, with the keys {', '.join(_section(keys).model_fields)}."
    elif problem["type"] == "string_pattern_mismatch":
        fix = _docstrings(_section(keys[:-1]))[keys[-1]]
    else:
        fix = problem["msg"].removeprefix("Value error, ").replace("Input", "It", 1) + "."
    # A URL may hold a password, and an unknown key may be one.
    given = repr(problem["input"])
    may_be_url = keys[0] == "store" or bool(_URL_KEYS & set(keys)) or "://" in given
    may_be_password = problem["type"] == "extra_forbidden" and not given.isdecimal()
    shown = "not valid" if may_be_url or may_be_password else given
    return f"{origin}: {'.'.join(keys)} is {shown}. {fix}"


def _section(keys: list[str]) -> type[Section]:
    return type(reduce(getattr, keys, Settings()))


def _suggest(keys: list[str]) -> str:
    known = list(_section(keys[:-1]).model_fields)
    if close := get_close_matches(keys[-1].lower(), known, 1):
        return f"Did you mean {close[0]!r}?"
    return f"Remove it, or use one of: {', '.join(known)}."
