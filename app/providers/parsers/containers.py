"""Turns an uploaded file into the files that it contains, and parses each in a child process."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.context import OcrOptions, ProgressCallback
from app.providers.parsers.formats import OLE_SIGNATURE, ZIP_SIGNATURE, is_declared_email
from app.providers.parsers.limits import MAX_CONTAINER_CHARACTERS, check_limit
from app.providers.parsers.subprocess_runner import read_file_in_subprocess, run_parser_in_subprocess
lazy from app.providers.parsers.unpacking import Member, unpack_container


@dataclass(frozen=True, slots=True)
class ExtractedFile:
    """An uploaded file, an archive member or an attachment. Exactly one of `document` and `error` is set.

    `path` starts with the upload's name, as in "room.zip/contracts/a.pdf", and is unique within the upload.
    `data` is empty if the file could not be unpacked. `error` is a complete sentence.
    """

    path: str
    data: bytes
    document: Document | None = None
    error: str | None = None
    media_type: str | None = None


async def extract_files(
    data: bytes,
    name: str,
    media_type: str | None,
    *,
    ocr_options: OcrOptions | None = None,
    on_progress: ProgressCallback | None = None,
    on_member: Callable[[str], None] | None = None,
) -> list[ExtractedFile]:
    """Return the files in the upload `data`, or raise `UnreadableFile` if the upload itself is unreadable.

    A file that is no container yields itself. A ZIP archive yields its members, but not itself. An email
    yields itself and then its attachments, and its `Document.unread` lists the unreadable attachments.
    Each file is parsed separately, so a member that crashes its parser does not affect the others.
    `on_progress` receives the page counts of the file that is being parsed, and `on_member` the path of each
    contained file before it is parsed.
    """
    read = partial(read_file_in_subprocess, ocr_options=ocr_options or OcrOptions(), on_progress=on_progress)
    members = None
    if data.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)) or is_declared_email(name, media_type):
        members = await run_parser_in_subprocess(unpack_container, data, name, media_type)
    if members is None:
        return [ExtractedFile(name, data, await read(data, name, media_type))]
    files, character_count = [], 0
    for member in members:
        if on_member:
            on_member(member.path)
        files.append(file := await _parse_member(member, read))
        character_count += len(file.document.text) if file.document else 0
        check_limit(character_count, MAX_CONTAINER_CHARACTERS, "characters of text in all its files")
    failed_files = [file for file in files if file.error]
    return [
        _list_unread_attachments(file, failed_files) if member.is_email else file
        for member, file in zip(members, files, strict=True)
    ]


async def _parse_member(
    member: Member, read: Callable[[bytes, str, str | None], Awaitable[Document]]
) -> ExtractedFile:
    if member.error:
        return ExtractedFile(member.path, member.data, error=member.error)
    try:
        document = await read(member.data, member.path, member.media_type)
    except UnreadableFile as error:
        return ExtractedFile(member.path, member.data, error=error.message)
    return ExtractedFile(member.path, member.data, document, media_type=member.media_type)


def _list_unread_attachments(email: ExtractedFile, failed_files: list[ExtractedFile]) -> ExtractedFile:
    """Return `email` with only its attachments among `failed_files` in `unread`, instead of all of them."""
    if email.document is None:
        return email
    prefix = f"{email.path}/"
    unread = tuple(
        UnreadPart(f"attachment {file.path.removeprefix(prefix)}", file.error)
        for file in failed_files
        if file.error and file.path.startswith(prefix)
    )
    return replace(email, document=replace(email.document, unread=unread))
