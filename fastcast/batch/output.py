"""Writes the output atomically. Parts collect in a staging folder, which replaces the output when
all are done. Each part records a fingerprint of its inputs, so that a rerun can reuse it."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from fastcast.support.overwriting import Kind, require_replaceable

RECEIPT = b"fastcast"
_OUR_FILES = re.compile(r"part-\d{6}\.parquet|_skipped\.csv|_draft-.*")


def receipt_of(path: Path) -> dict[str, Any]:
    """Reads the metadata of a finished part. Any other file gives an empty dict."""
    try:
        return json.loads((pq.read_metadata(path).metadata or {}).get(RECEIPT, "{}"))
    except (OSError, ValueError):
        return {}


@dataclass(frozen=True)
class Output:
    path: Path

    @property
    def staging(self) -> Path:
        return self.path.with_name(f"_{self.path.name}.partial")

    @property
    def _previous(self) -> Path:
        return self.path.with_name(f"_{self.path.name}.previous")

    def require_safe(self, inputs: list[Path], force: bool) -> None:
        """Refuses to overwrite an input, or anything but earlier scores. `force` allows it for a
        single file, and never for a folder or a file inside an input folder."""
        for source in inputs:
            is_nested = self.path in source.parents or source in self.path.parents
            is_same = self.path.exists() and self.path.samefile(source)
            may_force = is_same and self.path.is_file()
            if is_nested or (is_same and not (force and may_force)):
                fix = "Choose another" + ", or pass --force to replace it" * may_force
                raise ValueError(f"The output {self.path} overlaps the input {source}. {fix}.")
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {self.path}: create {self.path.parent} first.")
        if self.path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise ValueError(
                f"Scores are written as Parquet. Choose another name than {self.path.name}."
            )
        if not self.path.is_dir():
            require_replaceable(self.path, Kind.parquet, (), force)
        for path in self.path.iterdir() if self.path.is_dir() else ():
            is_part = path.name.startswith("part-")
            if not _OUR_FILES.fullmatch(path.name) or (is_part and _is_foreign(path)):
                raise ValueError(
                    f"The folder {self.path} holds {path.name}, which fastcast did not write and "
                    "will not replace. Choose a new or empty folder."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs away from the output and its staging folder. The operating system frees
        the lock of a run that is killed."""
        path = self.path.with_name(f"_{self.path.name}.lock")
        lock = FileLock(path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise RuntimeError(
                f"Another run is writing {self.path}. Wait for it, or choose another output."
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # A folder that holds parts stays, for the next run to resume.
                self.staging.rmdir()
            with suppress(OSError):  # Windows removes it on release instead.
                path.unlink()
            lock.release()

    def part_path(self, index: int) -> Path:
        return self.staging / f"part-{index:06d}.parquet"

    def resume(self, fingerprints: list[str]) -> list[int]:
        """Stages the parts that are up to date, and returns the indices of the others."""
        if self._previous.exists() and not self.path.exists():
            self._previous.rename(self.path)
        self.staging.mkdir(exist_ok=True)
        wanted = {self.part_path(index): each for index, each in enumerate(fingerprints)}
        for path in self.staging.iterdir():
            if path not in wanted or receipt_of(path).get("fingerprint") != wanted[path]:
                path.unlink()
        for path, fingerprint in wanted.items():
            published = self.path / path.name if self.path.is_dir() else self.path
            if not path.exists() and receipt_of(published).get("fingerprint") == fingerprint:
                # Without hard links the part is simply scored again.
                with suppress(OSError):
                    os.link(published, path)
        return [index for index, path in enumerate(wanted) if not path.exists()]

    def receipts(self, fingerprints: list[str]) -> list[dict[str, Any]]:
        """Of the staged parts, which must all be this run's. A lock does not stop the workers of a
        killed run, and some network file systems ignore it."""
        receipts = [receipt_of(self.part_path(index)) for index in range(len(fingerprints))]
        for index, receipt in enumerate(receipts):
            if receipt.get("fingerprint") != fingerprints[index]:
                raise RuntimeError(
                    f"{self.part_path(index)} is missing or comes from another run, so nothing was "
                    "published. Run again, with no other run on this output and with workers that "
                    "see its folder."
                )
        return receipts

    def publish(self, as_file: bool) -> None:
        for draft in self.staging.glob("_draft-*"):
            draft.unlink()
        if as_file and not self.path.is_dir():
            self.part_path(0).replace(self.path)
            shutil.rmtree(self.staging)
            return
        _remove(self._previous)
        if self.path.exists():
            self.path.rename(self._previous)
        self.staging.rename(self.path)
        _remove(self._previous)


def _is_foreign(part: Path) -> bool:
    """Whether another program wrote it. An unreadable part counts as ours, and is scored again."""
    try:
        return RECEIPT not in (pq.read_metadata(part).metadata or {})
    except pa.ArrowException:
        return False


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
