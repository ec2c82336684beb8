"""Fictional documents. With the fake embeddings server, `DENSE_QUERY` matches the ferry by meaning only."""

DOCUMENTS = {
    "ferry": "The ferry leaves the north pier at nine.",
    "lighthouse": "The lighthouse was rebuilt in granite after the storm.",
    "bakery": "The bakery sells rye bread on Saturdays.",
}
DENSE_QUERY = "Fähre"


def build_manual(section_count, prefix="part"):
    """Return Markdown that is split into `section_count` distinct passages."""
    return "\n\n".join(
        f"## Valve {prefix}{index}\n\nThe valve {prefix}{index} is inspected every {index + 2} days."
        for index in range(section_count)
    )


def count_vectors(service):
    return service.execute_sql("SELECT count(*) FROM vectors")[0][0]


def list_hit_ids(results):
    return [hit["document_id"] for hit in results["hits"]]
