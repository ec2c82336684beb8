"""The composition root: builds the FastAPI application, its services and the engine."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from app.api import error_handlers, openapi
from app.api.mcp import routes as mcp
from app.api.middleware.auth import AuthMiddleware
from app.api.middleware.body_limits import BodyLimitMiddleware
from app.api.middleware.status_fast_path import StatusFastPathMiddleware
from app.api.responses import routes as responses
from app.api.routes import bundles, cache, collections, health, results, runs
from app.api.routes import status as status_routes
from app.config import Settings, load_settings
from app.engine.bootstrap import open_engine
from app.providers.parsers.context import OcrOptions
from app.services.bundles.service import BundleService
from app.services.cache import CacheService
from app.services.collections import CollectionService
from app.services.container import Services
from app.services.health import HealthService
from app.services.results import ResultService
from app.services.runs import RunService
from app.services.search import SearchService
from app.services.status import StatusService
from app.services.uploads.service import UploadService
from app.ui import routes as ui_routes
from app.workflows.debate.workflow import DEBATE_WORKFLOW
from app.workflows.research.workflow import RESEARCH_WORKFLOW


def create_app(
    settings: Settings | None = None, *, is_server: bool = True, server_url: str | None = None
) -> FastAPI:
    """Create the application.

    With `is_server`, it recovers the unfinished runs of the data directory, and CLI commands connect to it at
    `server_url`. Otherwise it serves one CLI command and executes only that command's runs.
    """
    settings = settings or load_settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            app.state.services = await _open_services(stack, settings, is_server, server_url)
            yield

    app = FastAPI(
        title="Citewell",
        description=openapi.DESCRIPTION,
        version=version("citewell"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        responses=error_handlers.describe_errors(400, 401, 403),
        generate_unique_id_function=lambda route: route.name,
        openapi_tags=openapi.TAGS,
    )
    for routes in (
        status_routes,
        runs,
        results,
        bundles,
        collections,
        cache,
        responses,
        mcp,
        health,
        ui_routes,
    ):
        app.include_router(routes.router)
    error_handlers.register_error_handlers(app)
    openapi.configure_openapi(app, has_keys=bool(settings.api_keys))
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(StatusFastPathMiddleware)
    app.add_middleware(AuthMiddleware, owners_by_secret=settings.get_owners_by_secret())
    return app


async def _open_services(
    stack: AsyncExitStack, settings: Settings, is_server: bool, server_url: str | None
) -> Services:
    engine = await open_engine(
        stack, settings, {"research": RESEARCH_WORKFLOW, "debate": DEBATE_WORKFLOW}, is_server, server_url
    )
    dependencies, status_registry, dispatcher = engine.dependencies, engine.status_registry, engine.dispatcher
    database, indexes = dependencies.database, dependencies.indexes
    status_service = StatusService(database, status_registry)
    result_service = ResultService(database, status_service)
    return Services(
        runs=RunService(dependencies, dispatcher, status_registry, status_service),
        status=status_service,
        results=result_service,
        bundles=BundleService(database, dependencies.audit, status_service, result_service),
        collections=CollectionService(database, indexes, dependencies.embeddings),
        uploads=UploadService(database, indexes, dependencies.embeddings, OcrOptions(settings.ocr_languages)),
        search=SearchService(database, dependencies.ranker),
        cache=CacheService(dependencies),
        health=HealthService(database),
    )
