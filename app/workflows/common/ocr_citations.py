"""Marks the citations of a result whose text comes from OCR."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from app.schemas.results import Citation, Result, Source


def mark_ocr_citations[R: Result](result: R, sources: Mapping[str, Source]) -> R:
    """Return `result` with `ocr` set on each citation, at any depth, of a page that was read by OCR."""
    if not any(source.ocr_pages for source in sources.values()):
        return result

    def mark_value(value: Any) -> Any:
        match value:
            case Citation():
                return value.model_copy(update={"ocr": sources[value.source_id].is_ocr_page(value.page)})
            case BaseModel():
                return value.model_copy(update=mark_value(dict(value)))
            case dict():
                return {key: mark_value(item) for key, item in value.items()}
            case list():
                return list(map(mark_value, value))
        return value

    return result.model_copy(update=mark_value(dict(result)))
