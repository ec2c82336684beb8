"""Unpacks ZIP archives and email attachments recursively, within the container limits."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from app.errors import UnreadableFile
from app.providers.parsers.formats import (
    ENCRYPTED_FILE_MESSAGE,
    Format,
    detect_format,
    translate_parser_errors,
)
from app.providers.parsers.limits import (
    MAX_CONTAINER_DEPTH,
    MAX_CONTAINER_FILES,
    MAX_FILE_BYTES,
    MAX_UNPACKED_BYTES,
    check_limit,
)
lazy from app.providers.parsers.mail.message import iter_attachments, parse_eml
lazy from app.providers.parsers.mail.outlook import parse_msg

_CONTAINER_FORMATS = (Format.ZIP, Format.EML, Format.MSG)
_SYSTEM_FILE_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
_ZIP_ENCRYPTED_FLAG = 0x1


@dataclass(frozen=True, slots=True)
class Member:
    """An unparsed file. `error` is the reason why it could not be unpacked."""

    path: str
    data: bytes = b""
    media_type: str | None = None
    error: str | None = None
    is_email: bool = False


def unpack_container(data: bytes, name: str, media_type: str | None) -> list[Member] | None:
    """Return the files in `data`, each email before its attachments, or None if `data` is no container."""
    file_format = detect_format(data, name, media_type)
    if file_format not in _CONTAINER_FORMATS:
        return None
    members = _Unpacker().unpack(Member(name, data, media_type), file_format, depth=1)
    if not members:
        raise UnreadableFile("The archive is empty.")
    return members


class _Unpacker:
    """Counts the files and bytes of one upload across all nesting levels."""

    def __init__(self) -> None:
        self._file_count = 0
        self._byte_count = 0
        self._paths: set[str] = set()

    def unpack(self, container: Member, file_format: Format, depth: int) -> list[Member]:
        with translate_parser_errors(file_format):
            if file_format is Format.ZIP:
                members, children = [], list(self._iter_archive_members(container))
            else:
                members = [replace(container, is_email=True)]
                children = list(self._iter_attachments(container, file_format))
        for child in children:
            members += [child] if child.error else self._unpack_child(child, depth)
        return members

    def _unpack_child(self, child: Member, depth: int) -> list[Member]:
        try:
            file_format = detect_format(child.data, child.path, child.media_type)
            if file_format not in _CONTAINER_FORMATS:
                return [child]
            check_limit(depth + 1, MAX_CONTAINER_DEPTH, "levels of nested archives and emails")
            return self.unpack(child, file_format, depth + 1)
        except UnreadableFile as error:
            self._check_totals()  # Exceeding a total fails the whole upload, not only `child`.
            return [replace(child, error=error.message)]

    def _iter_attachments(self, email: Member, file_format: Format) -> Iterator[Member]:
        message = parse_msg(email.data) if file_format is Format.MSG else parse_eml(email.data)
        for attachment in iter_attachments(message):
            self._add_to_totals(1, len(attachment.data))
            path = self._build_unique_path(email.path, attachment.name)
            yield Member(path, attachment.data, attachment.media_type, attachment.error)

    def _iter_archive_members(self, container: Member) -> Iterator[Member]:
        with _open_archive(container.data) as archive:
            entries = [entry for entry in archive.infolist() if _is_user_file(entry)]
            # zipfile never extracts more than an entry's declared size, so this sum is reliable.
            self._add_to_totals(len(entries), sum(entry.file_size for entry in entries))
            for entry in entries:
                path = self._build_unique_path(container.path, entry.filename)
                try:
                    yield Member(path, _read_entry(archive, entry))
                except UnreadableFile as error:
                    yield Member(path, error=error.message)

    def _add_to_totals(self, file_count: int, byte_count: int) -> None:
        self._file_count += file_count
        self._byte_count += byte_count
        self._check_totals()

    def _check_totals(self) -> None:
        check_limit(self._file_count, MAX_CONTAINER_FILES, "contained files")
        check_limit(self._byte_count, MAX_UNPACKED_BYTES, "bytes unpacked")

    def _build_unique_path(self, container_path: str, name: str) -> str:
        """Return `name` under `container_path`, as "a (2).pdf" if an earlier file has the same path."""
        relative_path = PurePosixPath(*_split_path(name) or ["unnamed"])
        path, number = f"{container_path}/{relative_path}", 1
        while path in self._paths:
            number += 1
            path = f"{container_path}/{relative_path.with_stem(f'{relative_path.stem} ({number})')}"
        self._paths.add(path)
        return path


def _open_archive(data: bytes) -> ZipFile:
    try:
        # macOS and Info-ZIP write UTF-8 names without the flag that declares them.
        return ZipFile(BytesIO(data), metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return ZipFile(BytesIO(data))


def _split_path(name: str) -> list[str]:
    """Return the components of the untrusted path `name`, without "." and ".." or control characters."""
    printable_name = "".join(character if character.isprintable() else " " for character in name)
    return [part for part in printable_name.replace("\\", "/").split("/") if part.strip(". ")]


def _is_user_file(entry: ZipInfo) -> bool:
    """Return whether `entry` is not a directory, a hidden file, an Office lock file or OS metadata."""
    return not entry.filename.endswith(("/", "\\")) and not any(
        part.startswith((".", "~$")) or part.lower() in _SYSTEM_FILE_NAMES
        for part in _split_path(entry.filename)
    )


def _read_entry(archive: ZipFile, entry: ZipInfo) -> bytes:
    if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise UnreadableFile(ENCRYPTED_FILE_MESSAGE)
    check_limit(entry.file_size, MAX_FILE_BYTES, "bytes")
    try:
        with archive.open(entry) as content:
            return content.read(entry.file_size)  # Without a size, zipfile inflates before it truncates.
    except NotImplementedError as error:
        raise UnreadableFile(
            f"The file uses the unsupported ZIP compression method {entry.compress_type}; use Deflate."
        ) from error
    except (BadZipFile, zlib.error, EOFError, OSError) as error:
        raise UnreadableFile("The file is damaged and cannot be extracted from its archive.") from error
