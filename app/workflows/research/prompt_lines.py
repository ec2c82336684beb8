"""Lines that several research prompts share, and the cleanup of an LLM's search queries."""

from collections.abc import Iterable

from app.providers.llm.tokenizer import estimate_tokens
from app.schemas.requests import ResearchRequest
from app.workflows.common.prompt_builder import quote_value

MAX_QUERY_CHARACTERS = 200


def format_request(request: ResearchRequest) -> list[str]:
    """Return the question and any instructions. No external query may derive from instructions."""
    lines = [f"Question: {quote_value(request.question)}"]
    if request.instructions:
        lines.append(
            f"The asker's instructions, to follow within your rules: {quote_value(request.instructions)}"
        )
    return lines


def take_lines(lines: Iterable[str], max_tokens: int) -> list[str]:
    """Return the longest prefix of `lines` that fits in `max_tokens`."""
    selected_lines = []
    for line in lines:
        if (max_tokens := max_tokens - estimate_tokens(line) - 1) < 0:
            break
        selected_lines.append(line)
    return selected_lines


def normalize_query(text: str) -> str | None:
    return " ".join(text.split())[:MAX_QUERY_CHARACTERS] if any(map(str.isalnum, text)) else None
