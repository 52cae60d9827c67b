"""Atomic file writes: a reader sees the old file or the complete new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block raises no error."""
    require_writable(path)
    target = Path(path).resolve()
    # Parquet readers ignore names that start with an underscore.
    draft = target.with_name(f"_draft-{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: PathLike) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Name a file.")


def require_distinct(output: PathLike, *inputs: PathLike | None) -> None:
    for source in filter(None, inputs):
        if Path(output).exists() and Path(source).exists() and Path(output).samefile(source):
            raise ValueError(f"The output {output} is also an input. Choose another name.")
