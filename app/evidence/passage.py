"""The `Passage` type: an exact span of a stored source."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Passage:
    """A span of a source. `text` equals the source's `text[start:end]`, with offsets in code points."""

    source_id: str
    start: int
    end: int
    text: str
    title: str = ""
    section: str | None = None
    page: int | None = None

    def slice_text(self, start: int, end: int) -> Passage:
        """Return the passage for `self.text[start:end]`, with offsets relative to the source."""
        return replace(self, start=self.start + start, end=self.start + end, text=self.text[start:end])
