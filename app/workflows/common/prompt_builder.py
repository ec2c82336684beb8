"""Builds LLM prompts from passages, which are tagged, given short opaque labels and packed to fit."""

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from app.engine.calls.llm import PROMPT_TOO_LARGE, LlmCaller, LlmTask
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.evidence.selection.context_packing import pack_passages
from app.evidence.tables.passage_rows import compact_tables
from app.evidence.text.strikethrough import label_struck_text
from app.providers.llm.tokenizer import estimate_tokens
from app.schemas.results import Source

SHARED_PROMPTS_DIRECTORY = Path(__file__).with_name("prompts")
LABEL_PATTERN = re.compile(r"\bp_[0-9a-z]{3,}\b")
_PASSAGE_TAG_PATTERN = re.compile(r"<(?=\s*/?\s*passage)", re.IGNORECASE)
_MAX_ATTRIBUTE_CHARACTERS = 100
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def read_prompt(path: Path) -> str:
    """Read the prompt file at `path` and expand its includes.

    `{name}` on a line of its own includes `name.md` from the same directory, or else from
    `SHARED_PROMPTS_DIRECTORY`.
    """

    def read_include(match: re.Match[str]) -> str:
        sibling_path = path.with_name(f"{match[1]}.md")
        return read_prompt(
            sibling_path if sibling_path.exists() else SHARED_PROMPTS_DIRECTORY / sibling_path.name
        )

    return re.sub(
        r"^\{(\w+)\}$",
        read_include,
        path.read_text("utf-8"),
        flags=re.M,
    ).strip()


def compute_prompts_version(*directories: Path) -> str:
    """Return a hash of the package version and the prompts in `directories`, in that order.

    It is stored with each run, and a run whose hash differs fails with `config_changed` until it is resumed.
    """
    files = [file for directory in directories for file in sorted(directory.glob("*.md"))]
    return sha256(
        b"".join([version("citewell").encode(), *(file.read_bytes() for file in files)])
    ).hexdigest()[:16]


def quote_value(value: object) -> str:
    """Serialize user or LLM text as JSON, so that it cannot be mistaken for instructions in a prompt."""
    return _PASSAGE_TAG_PATTERN.sub("‹", _encode_json(value))


@dataclass(frozen=True, slots=True)
class LabeledPassage:
    """A passage formatted for a prompt, with the label by which the LLM cites it."""

    label: str
    passage: Passage
    tagged_text: str
    token_count: int


@dataclass(frozen=True, slots=True)
class PromptPassages:
    """The passages of one prompt, best first. The LLM's output may cite only their labels."""

    labeled_passages: Sequence[LabeledPassage]
    sources: Mapping[str, Source]

    @property
    def passages(self) -> list[Passage]:
        return [item.passage for item in self.labeled_passages]

    def get_labels(self, passages: Container[Passage]) -> list[str]:
        return [item.label for item in self.labeled_passages if item.passage in passages]

    def resolve_labels(self, labels: Iterable[str]) -> tuple[list[Passage], bool]:
        """Return the passages that `labels` refer to, and whether any label is unknown."""
        passages_by_label = {item.label: item.passage for item in self.labeled_passages}
        matches = [passages_by_label.get(label.strip(' []"')) for label in labels]
        return list(dict.fromkeys(filter(None, matches))), None in matches


class PromptBuilder:
    """Formats passages for prompts and calls the LLM with them.

    `is_self_reported` identifies the sources published by the subject itself. If it is set, each passage tag
    has an `origin` attribute. With `compacts_tables`, a table's headers are written once, not in each row.
    """

    def __init__(
        self,
        llm: LlmCaller,
        sources: Mapping[str, Source],
        is_self_reported: Callable[[Source], bool] | None = None,
        compacts_tables: bool = False,
    ) -> None:
        self.llm = llm
        self._compacts_tables = compacts_tables
        self._prompt_texts: dict[Passage, str] = {}
        self._sources = sources
        self._is_self_reported = is_self_reported

    def get_prompt_text(self, passage: Passage) -> str:
        if passage not in self._prompt_texts:
            text = label_struck_text(passage.text)
            self._prompt_texts[passage] = compact_tables(text) if self._compacts_tables else text
        return self._prompt_texts[passage]

    async def build_token_counter(self, passages: Sequence[Passage]) -> Callable[[Passage], int]:
        """Return a function that counts the prompt tokens of one of `passages`, including its tags."""
        count_text_tokens = await self.llm.token_counter.load_counter(passages)
        return lambda passage: (
            count_text_tokens(replace(passage, text=self.get_prompt_text(passage)))
            + estimate_tokens(self._format_passage("p_00000", passage, ""))
        )

    async def pack_passages[T: BaseModel](
        self, task: LlmTask[T], prompt_suffix: str, ranked_passages: Sequence[Passage], max_tokens: int
    ) -> PromptPassages:
        """Select and label the best of `ranked_passages` that fit in `max_tokens` and the context window.

        Call this before starting parallel calls, not inside them: which passages get counted must not depend
        on timing.
        """
        count_tokens, token_counts = await self.build_token_counter(ranked_passages), {}

        def count_and_record_tokens(passage: Passage) -> int:
            token_counts[passage] = count_tokens(passage)
            return token_counts[passage]

        packed_passages = pack_passages(
            dict.fromkeys(ranked_passages),
            count_and_record_tokens,
            min(max_tokens, self.llm.get_evidence_token_budget(task, prompt_suffix)),
        )
        if ranked_passages and not packed_passages:
            raise self.llm.build_prompt_too_large_error()
        return self.label_passages(packed_passages, token_counts.__getitem__)

    def label_passages(
        self, passages: Iterable[Passage], count_tokens: Callable[[Passage], int]
    ) -> PromptPassages:
        """Give each passage a unique label derived from its source ID and span."""
        items_by_label: dict[str, LabeledPassage] = {}
        for passage in passages:
            # Query results and checked claims share their span with other passages, but not their text.
            suffix = "" if len(passage.text) == passage.end - passage.start else passage.text
            digest = sha256(f"{passage.source_id}:{passage.start}:{passage.end}{suffix}".encode()).hexdigest()
            label = next(label for n in range(4, 64) if (label := f"p_{digest[:n]}") not in items_by_label)
            items_by_label[label] = LabeledPassage(
                label,
                passage,
                self._format_passage(label, passage, self.get_prompt_text(passage)),
                count_tokens(passage),
            )
        return PromptPassages(list(items_by_label.values()), self._sources)

    async def call_llm[T: BaseModel](
        self,
        task: LlmTask[T],
        prompt_suffix: str,
        prompt_passages: PromptPassages,
        validate: Callable[[T], None] | None = None,
    ) -> T:
        """Run `task` on a user message that consists of the passages followed by `prompt_suffix`."""
        user_message = "\n\n".join(
            [*(item.tagged_text for item in prompt_passages.labeled_passages), prompt_suffix]
        )
        token_count = sum(item.token_count for item in prompt_passages.labeled_passages) + estimate_tokens(
            prompt_suffix
        )
        return await self.llm.generate_output(task, user_message, validate, token_count)

    async def call_llm_with_truncation[T: BaseModel](
        self,
        task: LlmTask[T],
        prompt_suffix: str,
        prompt_passages: PromptPassages,
        validate: Callable[[T], None] | None = None,
    ) -> tuple[T, PromptPassages]:
        """Call the LLM, dropping the lower-ranked half of the passages whenever the prompt is too large.

        Returns the output and the passages that were sent.
        """
        while True:
            try:
                return await self.call_llm(task, prompt_suffix, prompt_passages, validate), prompt_passages
            except CallFailed as failure:
                if failure.code != PROMPT_TOO_LARGE or len(prompt_passages.labeled_passages) <= 1:
                    raise
                prompt_passages = PromptPassages(
                    prompt_passages.labeled_passages[: len(prompt_passages.labeled_passages) // 2],
                    prompt_passages.sources,
                )

    def _format_passage(self, label: str, passage: Passage, text: str) -> str:
        source = self._sources[passage.source_id]
        attributes = {
            "id": label,
            "source": source.title[:_MAX_ATTRIBUTE_CHARACTERS],
            "file": source.filename[:_MAX_ATTRIBUTE_CHARACTERS]
            if source.filename and source.filename != source.title
            else None,
            "section": passage.section if passage.section != source.title else None,
            "site": source.site and source.site[:_MAX_ATTRIBUTE_CHARACTERS],
            "published": source.published_at and source.published_at.isoformat(),
            "origin": self._is_self_reported
            and ("company" if self._is_self_reported(source) else "independent"),
        }
        attribute_text = " ".join(
            f"{name}={quote_value(value)}" for name, value in attributes.items() if value
        )
        return f"<passage {attribute_text}>\n{_PASSAGE_TAG_PATTERN.sub('‹', text)}\n</passage>"
