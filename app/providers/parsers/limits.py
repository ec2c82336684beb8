"""Size limits for a single file. They are documented in docs/files.md."""

from app.errors import UnreadableFile

MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_XML_BYTES = 100_000_000
MAX_CHARACTERS = 50_000_000
MAX_PAGES = 5_000
MAX_CELLS = 5_000_000
# For an archive or an email, including the containers nested in it.
MAX_CONTAINER_DEPTH = 5
MAX_CONTAINER_FILES = 2_000
MAX_CONTAINER_CHARACTERS = 256_000_000


def check_limit(amount: int, limit: int, unit: str) -> None:
    """Raise `UnreadableFile` if `amount` exceeds `limit`. `unit` names the quantity in the message."""
    if amount > limit:
        raise UnreadableFile(f"The file is past the limit of {limit:,} {unit}; split it into smaller files.")
