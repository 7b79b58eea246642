"""Opening a file by what it holds, whatever its name says."""

import bz2
import codecs
import gzip
import io
import lzma
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from launcher.errors import ConfigError, suggest

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_ENCODING_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_AS_WINDOWS_1252 = "launcher.windows-1252"


def check_is_file(path: Path) -> None:
    if path.is_file():
        return
    if path.exists():
        kind = "a folder" if path.is_dir() else "not a regular file"
        raise ConfigError(f"env.table: {path} is {kind}. Give the path of the table's file.")
    nearby = [entry.name for entry in path.parent.glob("*") if entry.is_file()]
    hint = suggest(path.name, nearby)
    remedy = hint if hint.endswith("?") else "Check the path."
    raise ConfigError(f"env.table: there is no file {path.absolute()}. {remedy}")


def open_bytes(path: Path) -> BinaryIO:
    """Open `path`, decompressing gzip, bzip2 or xz."""
    with path.open("rb") as file:
        magic = file.read(10)
    if magic.startswith(b"\x1f\x8b"):
        return cast(BinaryIO, gzip.open(path))
    if magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
        return cast(BinaryIO, bz2.open(path))
    if magic.startswith(b"\xfd7zXZ"):
        return cast(BinaryIO, lzma.open(path))
    return path.open("rb")


def open_text(path: Path) -> TextIO:
    """Open `path` as text, in which every kind of line end reads as a line feed."""
    with open_bytes(path) as file:
        encoding = _encoding_of(file.read(4096))
    errors = _AS_WINDOWS_1252 if encoding == "utf-8-sig" else "replace"
    return io.TextIOWrapper(open_bytes(path), encoding, errors)


def _encoding_of(head: bytes) -> str:
    for mark, encoding in _ENCODING_BY_MARK.items():
        if head.startswith(mark):
            return encoding
    # Unmarked UTF-16 gives itself away: every other byte of ASCII text is zero.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) // 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


def _decode_as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    # Sequences and digits are ASCII in every code page, so a wrong guess cannot change them.
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _decode_as_windows_1252)
