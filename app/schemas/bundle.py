"""Schemas for a bundle: one file with a run's result and its sources, verifiable offline."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Tag, model_validator

from app.schemas.base import BaseSchema
from app.schemas.debate import DebateResult
from app.schemas.report_tree import ReportTree
from app.schemas.results import Result, Source


def _get_result_kind(result: Any) -> Any:
    return result.get("kind") if isinstance(result, dict) else getattr(result, "kind", None)


AnyResult = Annotated[
    Annotated[Result, Tag("research")] | Annotated[DebateResult, Tag("debate")],
    Discriminator(
        _get_result_kind,
        custom_error_type="unknown_kind",
        custom_error_message="kind must be research or debate",
    ),
]


class BundledSource(Source):
    text: str


class Bundle(BaseSchema):
    format: Literal["citewell-bundle"]
    version: Literal[1, 2]
    request: dict[str, Any]
    result: AnyResult
    report_tree: ReportTree | None = None
    """The structure that `result.report` is rendered from. Version 2 requires it, and version 1 has none."""
    sources: list[BundledSource]
    """Every source that the result cites anywhere, with its whole text."""
    digest: str
    """SHA-256 of all the other fields. It detects corruption, but is not a signature."""

    @model_validator(mode="after")
    def _validate_report_tree(self) -> Self:
        if (self.version == 2) != (self.report_tree is not None):
            raise ValueError("report_tree is required in version 2 and not allowed in version 1")
        return self
