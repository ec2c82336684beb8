"""The interfaces of the optional retrieval stages: dense retrieval and pair scoring."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

lazy import numpy as np
lazy from numpy.typing import NDArray

from app.evidence.passage import Passage

# The models that the ranking model is trained with.
DEFAULT_EMBEDDING_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
DEFAULT_RERANKER_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

_MAX_HEADING_CHARACTERS = 120
_MAX_TEXT_CHARACTERS = 2000

# Aliases are evaluated lazily. A `NamedTuple` evaluates its annotations, which would import NumPy.
type KeyArray = NDArray[np.int64]
type FloatArray = NDArray[np.float32]


class Similarities(NamedTuple):
    """Parallel arrays, in any order: `IndexedPassage.key` values, and their cosines with a question."""

    keys: KeyArray
    cosines: FloatArray


class DenseRetriever(Protocol):
    """Compares a question with the embedded passages of the indexes that are being ranked."""

    @property
    def model_name(self) -> str: ...

    def compute_similarities(self, question: str) -> Similarities:
        """Return the cosine of every passage that has an embedding. Other passages are omitted."""


class PairScorer(Protocol):
    """Scores a question together with each candidate text, as a cross-encoder does."""

    @property
    def model_name(self) -> str: ...

    def score_pairs(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return a relevance logit for each of `texts`."""


def build_embedding_text(passage: Passage) -> str:
    """Return the text that models read for `passage`: its title, section and text, with single spaces."""
    headings = dict.fromkeys(filter(None, (passage.title, passage.section)))
    parts = [f"{heading[:_MAX_HEADING_CHARACTERS]}:" for heading in headings]
    return " ".join(" ".join([*parts, passage.text]).split())[:_MAX_TEXT_CHARACTERS]
