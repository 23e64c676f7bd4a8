"""The files of a site's state folder."""

import contextlib
import hashlib
import os
import re
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from .errors import CoveyError, Refused

_RUN_ID = re.compile(r"[0-9a-f]{32}")
ASSIGNMENT_ID = re.compile(r"[0-9]+-[0-9a-f]{32}")

_HEADER = b"COVEYFL\x02"
"""A stored file is this signature and format number, the SHA-256 of its content, and the content."""
_CONTENT_START = len(_HEADER) + 32


def write_atomically(path: Path, *chunks: bytes) -> None:
    """Writes a file that only its owner can read. After a crash or a power cut it is whole, or as it was before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Keeps other clients, in either language, out of a state folder. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "covey.lock", timeout=1, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise CoveyError(f"Cannot use {folder} as a state folder: {error}.") from None
            raise CoveyError(f"Another client is using {folder}. Give this one its own state folder.") from None
        yield


def to_file_name(assignment_id: str, kind: str) -> str:
    if not ASSIGNMENT_ID.fullmatch(assignment_id):
        raise Refused("the server sent a malformed assignment id")
    return f"{assignment_id}.{kind}"


class RoundStore:
    """What a site must remember of a run's open rounds through a restart. Each file's name starts with its round."""

    def __init__(self, state: Path, run_id: str) -> None:
        if not _RUN_ID.fullmatch(run_id):
            raise CoveyError("The server sent a malformed run id.")
        self._folder = state / "runs" / run_id

    def has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def read(self, name: str) -> bytes | None:
        path = self._folder / name
        try:
            stored = path.read_bytes()
        except FileNotFoundError:
            return None
        content = stored[_CONTENT_START:]
        if stored[:_CONTENT_START] != _HEADER + hashlib.sha256(content).digest():
            raise CoveyError(f"{path} is damaged, or comes from a newer Covey. Restore it, or upgrade.")
        return content

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self._folder / name, _HEADER, hashlib.sha256(content).digest(), content)

    def prune(self, committed_round: int, state_id: str, open_assignment_ids: Collection[str]) -> None:
        """Deletes the files of committed rounds, except the latest residuals and those of open assignments."""
        for path in list(self._folder.glob("[0-9]*-*")):
            is_needed = path.name == f"{state_id}.residuals" or path.stem in open_assignment_ids
            if int(path.name.split("-")[0]) <= committed_round and not is_needed:
                path.unlink()
