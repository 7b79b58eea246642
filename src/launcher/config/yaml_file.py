"""Reads a YAML file as editors save it and as people mean it."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml

from launcher.errors import ConfigError

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = r"[eE][-+]?[0-9]+"
# YAML 1.1 reads 10:30 as 630, 010 as 8 and `no` as false. Here they stay text, and the schema,
# which knows each key's type, decides what they mean.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]*(?:_[0-9]+)*)",
    "float": rf"[-+]?(?:(?:{_DIGITS}\.[0-9]*|\.[0-9]+)(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT})",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(f"(?:{form})$")) for tag, form in _PLAIN_SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    problem = f"the key {key.value} stands twice. Keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that either YAML 1.1 or `_Loader` would take for something else."""


_Dumper.add_implicit_resolver(_TAG + "float", re.compile(f"(?:{_PLAIN_SCALARS['float']})$"), None)


def dump_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Bytes of another encoding do no harm in a comment; `parse_yaml` refuses them in a value.
    text = content.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a")


def parse_yaml(text: str, path: Path) -> dict[Any, Any]:
    lines = [_with_plain_spaces(line.rstrip()) for line in text.split("\n")]
    try:
        documents = [d for d in yaml.load_all("\n".join(lines), _Loader) if d is not None]
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain(error, lines, path)) from None
    except (yaml.YAMLError, ValueError):
        raise ConfigError(f"{path}: this is not YAML text. Save it as UTF-8.") from None

    if len(documents) > 1:
        raise ConfigError(f"{path}: a `---` line splits it into several documents. Remove it.")
    values = documents[0] if documents else {}
    if not isinstance(values, dict):
        raise ConfigError(f"{path}: it must hold `key: value` lines, with a space after the colon.")
    if "\ufffd" in str(values):
        number = next(n for n, line in enumerate(lines, 1) if "\ufffd" in line.partition(" #")[0])
        raise ConfigError(f"{path}, line {number}: this is not UTF-8. Save the file as UTF-8.")
    return values


def _with_plain_spaces(line: str) -> str:
    """Mend the spaces that shape a line: its indent, and those after a key and before a comment.

    Text pasted from a web page has no-break spaces there, which YAML takes for letters.
    """
    shaping = r"^[ \xa0]*(?:-[ \xa0]+)?(?:[\w./ ]+:[ \t\xa0]+)?|[ \t\xa0]+#.*"
    return re.sub(shaping, lambda found: re.sub(r"[\t\xa0]", " ", found[0]), line)


def _explain(error: yaml.MarkedYAMLError, lines: list[str], path: Path) -> str:
    mark = error.problem_mark or error.context_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    place = f"{path}, line {index + 1}"
    if lines[index].startswith("```"):
        return f"{place}: this is a Markdown fence, copied with the YAML. Delete it."
    if "\t" in lines[index]:
        return f"{place}: YAML does not allow a tab here. Use spaces."
    if error.context is None and "twice" in (error.problem or ""):
        return f"{place}: {error.problem}."
    return (
        f"{place}: {error.problem}. Check the indentation, the quotes and the space after each "
        f"colon, here and on the line above.\n    {lines[index].strip()}"
    )
