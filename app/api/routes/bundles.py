"""Routes that export a run as a bundle and import a bundle as a run."""

from fastapi import APIRouter, HTTPException, Request, Response

from app.api.dependencies import IdempotencyKey, get_owner, get_services
from app.api.error_handlers import describe_errors
from app.api.routes.results import build_download_response
from app.schemas.bundle import Bundle
from app.schemas.status import Status
from app.services.bundles.serialization import MAX_BUNDLE_BYTES, TOO_LARGE_MESSAGE

router = APIRouter(prefix="/v1/runs", tags=["Results"])

JSON_MEDIA_TYPE = "application/json"
BUNDLE_REQUEST_BODY = {
    "required": True,
    "content": {JSON_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Bundle"}}},
}


@router.get("/{run_id}/bundle", response_model=Bundle, responses=describe_errors(404, 409, 422))
async def get_bundle(request: Request, run_id: str) -> Response:
    """The request, the result and the whole text of each cited source. `citewell verify` checks it."""
    return build_download_response(
        await get_services(request).bundles.export_bundle(get_owner(request), run_id),
        JSON_MEDIA_TYPE,
        run_id,
        "json",
    )


@router.post(
    "/import",
    status_code=201,
    responses=describe_errors(409, 413, 422),
    openapi_extra={"requestBody": BUNDLE_REQUEST_BODY},
)
async def import_bundle(
    request: Request, response: Response, idempotency_key: IdempotencyKey = None
) -> Status:
    """Verify a bundle and store it as a completed run, marked as imported. 422 names the claim that fails."""
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BUNDLE_BYTES:
            raise HTTPException(413, TOO_LARGE_MESSAGE)
    status = await get_services(request).bundles.import_bundle(
        get_owner(request), bytes(data), idempotency_key
    )
    response.headers["Location"] = f"/v1/runs/{status.id}"
    return status
