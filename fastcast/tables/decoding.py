"""Turns a file's bytes into text, whole or a piece at a time."""

import codecs
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ENCODING_ADVICE = "Name its encoding with encoding= (--encoding), such as cp1252, gbk or utf-16-le"
# A shorter end joins the piece before it, because a footer is recognised by the rows above it.
_SHORTEST_PIECE = 2**16
# The search for a closing quote ends after so many lines, as a stray quote never closes.
_TALLEST_CELL = 1000

# The library logs the bytes that it cannot decode, which are reported here as an error.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


class Position(NamedTuple):
    encoding: str
    offset: int


def read_texts(
    path: Path, encoding: str | None, size: int | None, start: Position | None
) -> Iterator[tuple[str, Position | None]]:
    """Yields text that ends at a line break outside quotes, and where the next text starts."""
    if size is None or path.stat().st_size <= size:
        yield _decoded(path.read_bytes(), encoding)[0], None
        return
    start = start or Position(_decoded(_first_lines(path, size), encoding)[1], 0)
    with path.open(encoding=start.encoding, newline="") as file:
        file.seek(start.offset)
        least = min(size, _SHORTEST_PIECE)
        ahead = file.read(least)
        while ahead:
            text = ahead + file.read(size - len(ahead)) + file.readline()
            quotes, lines = text.count('"'), list[str]()
            while quotes % 2 and len(lines) < _TALLEST_CELL:
                lines.append(file.readline())
                quotes += lines[-1].count('"')
            text, end = text + "".join(lines), start._replace(offset=file.tell())
            ahead = file.read(least)
            if len(ahead) < least:
                text, ahead = text + ahead, ""
            yield text, end if ahead else None


def _first_lines(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        head = file.read(size)
    # Cutting at an even offset by a line break splits no character.
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    return head[: end + end % 2]


def _decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Returns the text and its encoding."""
    from bs4.dammit import UnicodeDammit

    allowed = [encoding] if encoding else ["utf-8", "windows-1252"]
    result = UnicodeDammit(data, user_encodings=allowed)
    text, used = result.unicode_markup or "", result.original_encoding or "utf-8"
    # Where these fail, the library goes on to guess, or to replace characters. Neither is wanted.
    is_allowed = result.detector.sniffed_encoding or codecs.lookup(used).name in [
        codecs.lookup(each).name for each in allowed
    ]
    if text and (not is_allowed or result.contains_replacement_characters or "\0" in text):
        raise ValueError(
            f"it is not text in {' or '.join(allowed)}. {ENCODING_ADVICE}. If it is a workbook or "
            "Parquet, end its name in .xlsx or .parquet, and if it is an archive, unpack it"
        )
    return text, used
