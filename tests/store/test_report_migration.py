"""Migration 0002 adds a tree to each stored result and leaves the result unchanged."""

import json
from compression import zstd

from tests.support.fake_services import PAGES, QUESTION

ROUTES = ["result", "report", "report?format=html", "page"]


def revert_to_first_schema(service):
    for table in "vectors", "vector_sources", "vector_sets":
        service.execute_sql(f"DROP TABLE {table}")
    for table in "report_trees", "original_chunks", "original_leases", "rejections":
        service.execute_sql(f"DROP TABLE {table}")
    for index in "ix_documents_container", "ix_documents_unread":
        service.execute_sql(f"DROP INDEX {index}")
    for column in "original_size", "media_type", "details", "container_id", "has_unread_parts":
        service.execute_sql(f"ALTER TABLE documents DROP COLUMN {column}")
    service.execute_sql("UPDATE alembic_version SET version_num = '0001'")


def test_migration_keeps_every_export_and_survives_an_unparsable_report(start_service):
    service = start_service()
    service.add_documents("notes", PAGES)
    run, invalid_run = (service.start_research(QUESTION, collections=["notes"]) for _ in range(2))
    assert service.get_result(run)["claims"]
    expected_bodies = [service.http.get(f"{run}/{route}").raise_for_status().content for route in ROUTES]
    invalid_result = service.get_result(invalid_run) | {"report": "<b>Not a report</b>"}
    service.execute_sql(
        "UPDATE results SET body = ? WHERE run_id = ?",
        zstd.compress(json.dumps(invalid_result).encode()),
        invalid_result["id"],
    )
    revert_to_first_schema(service)
    service.stop()

    service = start_service()

    assert [service.http.get(f"{run}/{route}").content for route in ROUTES] == expected_bodies
    assert service.get_json(f"{run}/bundle")["version"] == 2
    assert service.get_result(invalid_run) == invalid_result
    assert "&lt;b&gt;Not a report" in service.http.get(f"{invalid_run}/report?format=html").text
    service.http.delete(run).raise_for_status()
    assert service.execute_sql("SELECT run_id FROM report_trees") == [(invalid_result["id"],)]
