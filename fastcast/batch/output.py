"""Writes the output atomically. Parts collect in a staging folder, which replaces the output when
all are done. Each part records a fingerprint of its inputs, so that a rerun can reuse it."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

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

    def require_safe(self, inputs: list[Path]) -> None:
        """Refuses to overwrite an input, or anything but earlier scores."""
        for source in inputs:
            overlaps = self.path.is_relative_to(source) or source.is_relative_to(self.path)
            if overlaps or (self.path.exists() and self.path.samefile(source)):
                raise ValueError(
                    f"The output {self.path} overlaps the input {source}. Choose another."
                )
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {self.path}: create {self.path.parent} first.")
        if self.path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise ValueError(
                f"Scores are written as Parquet. Choose another name than {self.path.name}."
            )
        if self.path.is_file() and self.path.stat().st_size and not _is_parquet(self.path):
            raise ValueError(
                f"{self.path} exists and is not Parquet. Remove it, or choose another name."
            )
        for path in self.path.iterdir() if self.path.is_dir() else ():
            is_part = path.name.startswith("part-")
            if not _OUR_FILES.fullmatch(path.name) or (is_part and _is_foreign(path)):
                raise ValueError(
                    f"The folder {self.path} holds {path.name}, which fastcast did not write and "
                    "will not replace. Choose a new or empty folder."
                )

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

    def discard_if_empty(self) -> None:
        with suppress(OSError):
            self.staging.rmdir()


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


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
