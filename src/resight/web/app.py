"""Assembling the routes, the middleware and the error handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import metadata

from anyio import to_thread
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

import resight
from resight.errors import ResightError
from resight.gallery.entries import EntryNotFoundError
from resight.web.auth import ForbiddenError
from resight.web.middleware import SecurityMiddleware
from resight.web.routes import (
    adding,
    entries,
    forgetting,
    gallery,
    images,
    live,
    page,
    people,
    reviews,
    search,
    sources,
)
from resight.web.schemas.responses import ErrorResponse, escape_surrogates
from resight.web.state import AppState

_MAX_CONCURRENT_REQUESTS = 8  # each can hold a decoded image; the others are queued
_STATUS_BY_ERROR = {EntryNotFoundError: 404, ForbiddenError: 403}


def create_app(state: AppState) -> FastAPI:
    app = FastAPI(
        title="resight",
        version=metadata.version("resight"),
        summary="Hits are candidates for a person to review, never identifications.",
        docs_url=None,  # both pages load their scripts from a CDN
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        lifespan=_manage_lifespan,
    )
    app.state.app_state = state
    modules = search, reviews, images, gallery, adding, entries, sources, people, forgetting, live
    for module in modules:
        app.include_router(
            module.router,
            prefix="/api",
            responses={"4XX": {"model": ErrorResponse}},
            # Only to declare the scheme in the schema: the middleware checks the token.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if state.access.token else [],
        )
    app.include_router(page.router)
    app.mount("/static", StaticFiles(directory=page.STATIC_DIRECTORY))
    app.exception_handler(ResightError)(_handle_resight_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.add_middleware(SecurityMiddleware, state.access)
    return app


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    for name in ("search", "index", "explain", "segment", "preview_forget"):
        getattr(resight, name)  # import now, so that `collect_warnings` finds each module's logger
    to_thread.current_default_thread_limiter().total_tokens = _MAX_CONCURRENT_REQUESTS
    yield
    await to_thread.run_sync(app.state.app_state.close)


async def _handle_resight_error(_: Request, error: ResightError) -> JSONResponse:
    return JSONResponse(
        {"detail": escape_surrogates(str(error))}, _STATUS_BY_ERROR.get(type(error), 400)
    )


async def _handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own response would echo the input, and fails if that is not text."""
    causes = (
        f"{'.'.join(map(str, detail['loc'][1:] or detail['loc']))}: "
        + detail["msg"].removeprefix("Value error, ")
        for detail in error.errors()[:3]
    )
    return JSONResponse({"detail": escape_surrogates("; ".join(causes))}, 422)
