"""Keeps an output from replacing an input, or a file of another kind."""

import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from fastcast.support.atomic import PathLike, require_writable

# Enough for any signature below, and for the XML that comes before an SVG's first element.
_HEAD_BYTES = 1024
# The limit that safetensors sets on its header.
_MOST_HEADER_BYTES = 10**8
# The first line of each of the exported files.
_C_EXPORT = re.compile(rb"/\* (See \w+\.h\. \*/|.* fastcast)")
_REPORT = b'<meta name="generator" content="fastcast">'


class Kind(StrEnum):
    model = "a fastcast model"
    parquet = "a Parquet table"
    workbook = "a workbook"
    text = "text"
    plot = "a picture"
    report = "a fastcast report"
    onnx = "an ONNX graph"
    c_export = "exported C"
    other = "other data"


_SIGNATURES = {
    Kind.parquet: (b"PAR1",),
    Kind.workbook: (b"PK\3\4",),
    Kind.plot: (b"\x89PNG", b"\xff\xd8\xff", b"%PDF"),
    Kind.text: (b"\xff\xfe", b"\xfe\xff"),  # UTF-16, whose zero bytes would look binary
    Kind.onnx: (b"\x08",),
}


def require_replaceable(
    output: PathLike, kind: Kind, inputs: Iterable[PathLike | None], force: bool
) -> None:
    """Checks that a file of this kind may be written to `output`."""
    require_writable(output)
    path = Path(output)
    if force or not path.exists():
        return
    fix = "Choose another name, or pass --force to replace it."
    if any(Path(each).exists() and path.samefile(each) for each in inputs if each):
        raise ValueError(f"The output {output} is also an input. {fix}")
    if path.stat().st_size and (found := _kind_of(path)) != kind:
        raise ValueError(f"{output} holds {found}, which would be replaced by {kind}. {fix}")


def _kind_of(path: Path) -> Kind:
    """By the content, since a model's name may end in anything."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        size = int.from_bytes(head[:8], "little")
        if head[8:9] == b"{" and size <= _MOST_HEADER_BYTES:
            return Kind.model if b'"fastcast"' in head + file.read(size) else Kind.other
    for kind, signatures in _SIGNATURES.items():
        if head.startswith(signatures):
            return kind
    if _REPORT in head:
        return Kind.report
    if head.startswith(b"<") and b"<svg" in head:
        return Kind.plot
    if _C_EXPORT.match(head):
        return Kind.c_export
    return Kind.other if b"\0" in head else Kind.text
