"""Discovers the local files to upload, and reports those that are skipped."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from stat import S_ISREG

from app.cli.output import print_stderr
from app.errors import UnreadableFile
from app.providers.parsers import SUPPORTED_SUFFIXES
from app.providers.parsers.limits import MAX_FILE_BYTES, check_limit

RejectCallback = Callable[[str, str, str], None]
"""Receives the ID, the name and the reason for a file that cannot be uploaded."""


@dataclass(frozen=True, slots=True)
class LocalFile:
    """A file to upload. `id` is derived from its resolved path, and `hash` is the SHA-256 of its content."""

    path: Path
    name: str
    id: str
    hash: str
    size: int


def hash_paths(*paths: Path) -> str:
    """Return a short hash of the resolved `paths` that ignores order and duplicates."""
    return sha256(b"\0".join(sorted({bytes(path.resolve()) for path in paths}))).hexdigest()[:16]


def iter_local_files(paths: list[Path], on_reject: RejectCallback) -> Iterator[LocalFile]:
    """Yield the files under `paths`. Call `on_reject` for each unreadable one."""
    for root in paths:
        is_directory = root.is_dir()
        for path in _walk_directory(root, on_reject) if is_directory else [root]:
            relative_path = path.relative_to(root).as_posix() if is_directory else path.name
            name = _decode_name(relative_path)
            try:
                yield _inspect_file(path, name)
            except OSError as error:
                on_reject(_get_file_id(path), name, f"{error.strerror}.")
            except UnreadableFile as error:
                on_reject(_get_file_id(path), name, error.message)


def _get_file_id(path: Path) -> str:
    return f"file_{hash_paths(path)}"


def _decode_name(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _inspect_file(path: Path, name: str) -> LocalFile:
    stat = path.stat()
    if not S_ISREG(stat.st_mode):
        raise UnreadableFile("It is a pipe or a device. Save it as a file first.")
    check_limit(stat.st_size, MAX_FILE_BYTES, "bytes")
    with path.open("rb") as content:
        file_hash = file_digest(content, "sha256").hexdigest()
    return LocalFile(path, name, _get_file_id(path), file_hash, stat.st_size)


def _walk_directory(root: Path, on_reject: RejectCallback) -> Iterator[Path]:
    """Yield the supported files under `root`. Hidden entries and Office lock files are skipped silently."""
    skipped_suffixes: Counter[str] = Counter()

    def reject_directory(error: OSError) -> None:
        on_reject(_get_file_id(Path(error.filename)), _decode_name(error.filename), f"{error.strerror}.")

    for directory, subdirectories, filenames in os.walk(root, onerror=reject_directory):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for link in filter(Path.is_symlink, (Path(directory, name) for name in subdirectories)):
            print_stderr(f"note: {link} is a link to a directory. Pass it explicitly to read it.")
        for path in (Path(directory, name) for name in sorted(filenames) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in SUPPORTED_SUFFIXES:
                yield path
            else:
                skipped_suffixes[path.suffix.lower() or "no suffix"] += 1
    if skipped_suffixes:
        summary = ", ".join(f"{suffix} ({count})" for suffix, count in skipped_suffixes.most_common(8))
        print_stderr(f"note: files of other types were left out of {root}: {summary}.")
