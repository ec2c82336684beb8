"""Routes for the search cache that all runs share."""

from fastapi import APIRouter, Request

from app.api.dependencies import get_services
from app.api.error_handlers import describe_errors
from app.schemas.cache import CacheTotals, Warmed, WarmRequest

router = APIRouter(prefix="/v1/cache", tags=["Cache"])


@router.get("")
async def get_cache(request: Request) -> CacheTotals:
    """Totals only: the cache stores no queries."""
    return await get_services(request).cache.get_totals()


@router.delete("", status_code=204)
async def clear_cache(request: Request) -> None:
    """Delete every cached search. Runs keep the sources that they have read."""
    await get_services(request).cache.clear_cache()


@router.post("/warm", responses=describe_errors(413, 422, 502, 507))
async def warm_cache(request: Request, body: WarmRequest) -> Warmed:
    """Fetch a sector's competitors and this year's market trends, for its debates to share."""
    return await get_services(request).cache.warm_cache(body.sector)
