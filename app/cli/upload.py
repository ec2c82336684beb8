"""Synchronizes a collection with local files, uploading only new or changed content."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

from app.cli.client import ApiClient
from app.cli.file_discovery import LocalFile, hash_paths, iter_local_files
from app.cli.output import print_stderr
from app.cli.upload_progress import ProgressBar, print_document_notes, send_upload
from app.errors import InvalidInput, NotFound
from app.providers.parsers import SUPPORTED_SUFFIXES

# A request that replaces or deletes a document rewrites part of the index. Batched and concurrent changes
# share one rewrite.
MAX_BATCH_FILES = 500
MAX_BATCH_BYTES = 8_000_000
MAX_CONCURRENT_DELETES = 100
MAX_NAME_CHARACTERS = 500


@dataclass(slots=True)
class _StoredFile:
    """A stored document, or all the documents of one archive or email."""

    hash: str | None
    has_original: bool
    expected_document_count: int
    document_count: int = 0

    @property
    def is_complete(self) -> bool:
        return self.has_original and self.document_count >= self.expected_document_count


async def mirror_paths(client: ApiClient, paths: list[Path]) -> str:
    """Synchronize a collection to contain exactly the files under `paths`, and return its name.

    The collection persists, so that the next question does not parse the files again.
    """
    collection = f"docs-{hash_paths(*paths)}"
    await CollectionSync(client, collection, mirror=True).sync_paths(paths)
    return collection


class CollectionSync:
    """Uploads local files. With `mirror`, it also deletes the documents that have no readable file."""

    def __init__(self, client: ApiClient, collection: str, mirror: bool) -> None:
        self._client = client
        self._collection_path = f"/v1/collections/{collection}"
        self._mirror = mirror
        self._counts: Counter[str] = Counter()
        self._rejections: dict[str, list[dict[str, str]]] = defaultdict(list)  # By file ID.
        self._unsent_ids: set[str] = set()

    async def sync_paths(self, paths: list[Path]) -> Counter[str]:
        """Upload the files under `paths`, and return the document count for each outcome."""
        files = {file.id: file for file in iter_local_files(paths, self._reject_unsent_file)}
        stored_files = await self._fetch_stored_files()
        old_rejections = await self._fetch_items("rejections")
        changed_ids = {
            id_ for id_ in files.keys() & stored_files.keys() if stored_files[id_].hash != files[id_].hash
        }
        removed_ids = stored_files.keys() - files.keys() if self._mirror else set()
        retried_ids = {id_ for id_, stored in stored_files.items() if not stored.is_complete}
        # A mirror is synchronized for each question, so it does not unpack an unchanged archive again.
        retried_ids |= {item["file_id"] for item in old_rejections} - (
            stored_files.keys() if self._mirror else set()
        )
        retained_files = {
            stored.hash: stored
            for id_, stored in stored_files.items()
            if id_ not in changed_ids and id_ not in removed_ids
        }
        document_counts = await self._upload_changes(files, changed_ids | retried_ids, retained_files)

        if self._mirror:
            for item in old_rejections:
                if item["file_id"] in files and item["file_id"] not in document_counts:
                    self._reject_file(item["file_id"], item["name"], item["reason"])
            # A changed file that was not added has become unreadable. A mirror must not keep its stale text.
            unreadable_ids = {id_ for id_ in changed_ids if not document_counts.get(id_)}
            await self._delete_documents(sorted(removed_ids | unreadable_ids))
            self._unsent_ids |= unreadable_ids  # Deleting a document also deletes its rejections.
            for file_id in {item["file_id"] for item in old_rejections} - files.keys() - self._unsent_ids:
                await self._client.send_request(
                    "DELETE", f"{self._collection_path}/rejections", params={"file_id": file_id}
                )
        await self._send_rejections()
        if self._counts.total() == self._counts["rejected"]:
            raise InvalidInput(
                "nothing_added",
                f"No readable file was found. Citewell reads {' '.join(sorted(SUPPORTED_SUFFIXES))}.",
            )
        return self._counts

    async def _upload_changes(
        self,
        files: dict[str, LocalFile],
        required_ids: set[str],
        retained_files: dict[str | None, _StoredFile],
    ) -> dict[str, int]:
        """Upload the files in `required_ids`, and one file for each hash that `retained_files` lacks.

        Return the count of stored documents for each uploaded file, by file ID.
        """
        seen_hashes = set(retained_files)
        unique_files = [file for file in files.values() if file.id in required_ids]
        required_hashes = {file.hash for file in unique_files}
        seen_hashes |= required_hashes
        duplicates: list[LocalFile] = []
        files_without_original: list[LocalFile] = []
        for file in (file for file in files.values() if file.id not in required_ids):
            stored = retained_files.get(file.hash)
            if stored and not stored.has_original and file.hash not in required_hashes:
                files_without_original.append(file)
            else:
                (duplicates if file.hash in seen_hashes else unique_files).append(file)
            seen_hashes.add(file.hash)

        outcomes = await self._upload_files(unique_files)
        # Without a Content-ID, the server updates the stored document that has the same hash.
        outcomes |= await self._upload_files(files_without_original, with_ids=False)
        document_counts = {file_hash: stored.document_count for file_hash, stored in retained_files.items()}
        document_counts |= {files[file_id].hash: count for file_id, count in outcomes.items() if count}
        # A duplicate counts as stored only if the first file with its hash was stored.
        outcomes |= await self._upload_files(
            [file for file in duplicates if file.hash not in document_counts]
        )
        self._counts["unchanged"] += sum(document_counts.get(file.hash, 0) for file in duplicates)
        return outcomes

    def _reject_file(self, file_id: str, name: str, reason: str) -> None:
        self._counts["rejected"] += 1
        self._rejections[file_id].append(
            {"file_id": file_id, "name": name[-MAX_NAME_CHARACTERS:], "reason": reason}
        )
        print_stderr(f"skipped {name}: {reason}")

    def _reject_unsent_file(self, file_id: str, name: str, reason: str) -> None:
        self._unsent_ids.add(file_id)
        self._reject_file(file_id, name, reason)

    async def _send_rejections(self) -> None:
        """Record the rejections that the server does not know of, so that runs list them as unread."""
        items = (item for file_id in sorted(self._unsent_ids) for item in self._rejections[file_id])
        for batch in batched(items, MAX_BATCH_FILES, strict=False):
            await self._client.send_request(
                "POST", f"{self._collection_path}/rejections", json={"rejections": batch}
            )

    async def _fetch_items(self, resource: str) -> list[Any]:
        """Return all pages of the collection's list `resource`, which is empty if there is no collection."""
        items, cursor = [], ""
        while cursor is not None:
            try:
                response = await self._client.send_request(
                    "GET", f"{self._collection_path}/{resource}", params={"cursor": cursor}
                )
            except NotFound:
                break
            page = response.json()
            items += page["items"]
            cursor = page["next_cursor"]
        return items

    async def _fetch_stored_files(self) -> dict[str, _StoredFile]:
        stored_files: dict[str, _StoredFile] = {}
        for document in await self._fetch_items("documents"):
            file = document.get("container", document)
            new_file = _StoredFile(
                file["file_hash"], "original_size" in document, file.get("document_count", 1)
            )
            stored_files.setdefault(file["id"], new_file).document_count += 1
        return stored_files

    async def _upload_files(self, files: list[LocalFile], with_ids: bool = True) -> dict[str, int]:
        """Upload `files` in batches, and return the count of stored documents by file ID."""
        document_counts: dict[str, int] = {}
        with ProgressBar("Reading files", len(files)) as progress_bar:
            for batch in _iter_batches(files):
                document_counts |= await self._upload_batch(batch, with_ids, progress_bar)
                progress_bar.advance_files(len(batch))
        return document_counts

    async def _upload_batch(
        self, batch: list[LocalFile], with_ids: bool, progress_bar: ProgressBar
    ) -> dict[str, int]:
        document_counts = dict.fromkeys((file.id for file in batch), 0)
        sent_files, parts = [], []
        for file in batch:
            try:
                content = file.path.read_bytes()
            except OSError as error:  # The file may have moved while earlier batches were uploaded.
                self._reject_unsent_file(file.id, file.name, f"{error.strerror}.")
            else:
                headers = {"Content-ID": file.id} if with_ids else {}
                sent_files.append(file)
                parts.append(("files", (file.name, content, "application/octet-stream", headers)))
        if not parts:
            return document_counts
        for result in await send_upload(
            self._client, f"{self._collection_path}/files", progress_bar, files=parts
        ):
            file = sent_files[result.index]
            document_counts[file.id] = len(result.added)
            for document in result.added:
                self._counts[document.change] += 1
                print_document_notes(file.name, document)
            for rejection in result.rejected:
                self._reject_file(file.id, rejection.name, rejection.reason)
        return document_counts

    async def _delete_documents(self, document_ids: list[str]) -> None:
        with ProgressBar("Removing files", len(document_ids)) as progress_bar:
            for batch in batched(document_ids, MAX_CONCURRENT_DELETES, strict=False):
                await asyncio.gather(
                    *(
                        self._client.send_request(
                            "DELETE", f"{self._collection_path}/documents/{document_id}"
                        )
                        for document_id in batch
                    )
                )
                progress_bar.advance_files(len(batch))


def _iter_batches(files: list[LocalFile]) -> Iterator[list[LocalFile]]:
    batch: list[LocalFile] = []
    batch_bytes = 0
    for file in files:
        if batch and (len(batch) == MAX_BATCH_FILES or batch_bytes + file.size > MAX_BATCH_BYTES):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(file)
        batch_bytes += file.size
    if batch:
        yield batch
