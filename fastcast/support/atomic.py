"""Atomic file writes: a reader sees the old file or the complete new one."""

import errno
import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

# A draft's name says which machine and process write it. Those of earlier versions do not.
_DRAFT = re.compile(r"_draft-[0-9a-f]{12}(?:-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9}))?(?:\.[^.]*)?")
# No write pauses for so long, so an older draft is abandoned, whoever wrote it.
_ABANDONED_SECONDS = 24 * 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: PathLike, tidy: bool = True) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block raises no error. With `tidy`, it
    first removes the drafts that killed processes left in that folder."""
    require_writable(path)
    target = Path(path).resolve()
    if tidy:
        _remove_abandoned_drafts(target.parent)
    # Parquet readers ignore names that start with an underscore.
    name = f"_draft-{uuid.uuid4().hex[:12]}-{_host()}-{os.getpid()}"
    draft = target.with_name(name + target.suffix)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        cause = f"Cannot write {path}: {os.strerror(error.errno)}"
        raise OSError(error.errno, f"{cause}. Free some space, or write elsewhere.") from None
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: PathLike) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Name a file.")


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def _remove_abandoned_drafts(folder: Path) -> None:
    """The folder may be unreadable, and a draft may be another user's or already gone."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if writer := _DRAFT.fullmatch(entry.name):
                with suppress(OSError):
                    if time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS or _is_dead(writer):
                        Path(entry).unlink()


def _is_dead(writer: re.Match[str]) -> bool:
    import psutil

    return writer["host"] == _host() and not psutil.pid_exists(int(writer["pid"]))
