"""The service container that all interfaces use."""

from dataclasses import dataclass

from app.services.bundles.service import BundleService
from app.services.cache import CacheService
from app.services.collections import CollectionService
from app.services.health import HealthService
from app.services.results import ResultService
from app.services.runs import RunService
from app.services.search import SearchService
from app.services.status import StatusService
from app.services.uploads.service import UploadService


@dataclass(frozen=True, slots=True)
class Services:
    """One instance of each service, created at application startup."""

    runs: RunService
    status: StatusService
    results: ResultService
    bundles: BundleService
    collections: CollectionService
    uploads: UploadService
    search: SearchService
    cache: CacheService
    health: HealthService
