"""The page, and signing in and out."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from resight.web.middleware import get_cookie_name, is_authenticated
from resight.web.state import AppStateDependency

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"

router = APIRouter(include_in_schema=False)


@router.get("/")
def get_page(request: Request, state: AppStateDependency, token: str = "") -> Response:
    """A valid `token` signs the browser in, and the redirect removes it from the address bar."""
    if state.access.is_valid_token(token):
        response = RedirectResponse("/", 303)
        _set_session_cookie(request, response, state.access.create_session())
        return response
    if is_authenticated(request, state.access):
        return HTMLResponse((STATIC_DIRECTORY / "index.html").read_bytes())
    return HTMLResponse(
        (STATIC_DIRECTORY / "sign-in.html").read_bytes(), 401, {"WWW-Authenticate": "Bearer"}
    )


@router.post("/session", status_code=204)
async def sign_in(request: Request, response: Response, state: AppStateDependency) -> None:
    """The middleware has checked the token. Media requests cannot send it, so set a cookie."""
    _set_session_cookie(request, response, state.access.create_session())


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response, state: AppStateDependency) -> None:
    """End the session on the server too, so that a copy of the cookie is worthless."""
    state.access.end_session(request.cookies.get(get_cookie_name(request), ""))
    response.delete_cookie(get_cookie_name(request), httponly=True, samesite="strict")


def _set_session_cookie(request: Request, response: Response, session: str) -> None:
    response.set_cookie(
        get_cookie_name(request),
        session,
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
