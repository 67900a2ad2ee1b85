"""The checks that every request passes before its body is read."""

from dataclasses import dataclass

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from resight.web.auth import AccessPolicy

MAX_UPLOAD_BYTES = 100 * 2**20
MAX_VIDEO_UPLOAD_BYTES = 1024 * 2**20
_MAX_JSON_BODY_BYTES = 2**20  # unlike an upload, it is parsed in memory

_SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
        b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),  # otherwise forgotten entries would stay in the browser cache
]


@dataclass(frozen=True)
class SecurityMiddleware:
    app: ASGIApp
    access: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, received_bytes = Request(scope), 0

        async def receive_counted() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            _validate_body_size(request, received_bytes)  # a chunked body states no length
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        try:
            self._validate_client(request)
            _validate_body_size(request, int(request.headers.get("content-length", 0)))
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await response(scope, receive, send_with_headers)
        return await self.app(scope, receive_counted, send_with_headers)

    def _validate_client(self, request: Request) -> None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        if not self.access.is_allowed_host(host):
            raise HTTPException(403, "unknown Host: start the server with its name in `allow_host`")
        # Browsers send no Origin for an image or a video, but they do send Sec-Fetch-Site.
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        is_page = path == "/" or path.startswith("/static/")  # these contain no gallery data
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}") or (
            is_cross_site and not is_page
        ):
            raise HTTPException(403, "requests from other sites are refused")
        can_sign_in = self.access.token is not None
        if (is_page and can_sign_in) or is_authenticated(request, self.access):
            return
        if can_sign_in:
            raise HTTPException(
                401,
                "the token is missing or wrong: send it as Authorization: Bearer TOKEN",
                {"WWW-Authenticate": "Bearer"},
            )
        raise HTTPException(
            403,
            "this server answers only the user who started it: "
            "to share it, start it with a secret in RESIGHT_TOKEN",
        )


def get_cookie_name(request: Request) -> str:
    """Cookies are not scoped by port, and one machine may serve two galleries."""
    return f"resight-{request.scope['server'][1]}"


def is_authenticated(request: Request, access: AccessPolicy) -> bool:
    return access.is_authorized(
        request.client,
        request.scope["server"],
        request.headers.get("authorization", ""),
        request.cookies.get(get_cookie_name(request), ""),
    )


def _validate_body_size(request: Request, size: int) -> None:
    if size <= _MAX_JSON_BODY_BYTES:
        return
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise HTTPException(413, "the request is over 1 MB: send images as multipart/form-data")
    limit = MAX_VIDEO_UPLOAD_BYTES if request.scope["path"] == "/api/upload" else MAX_UPLOAD_BYTES
    if size > limit:
        raise HTTPException(
            413, f"the upload is over {limit >> 20} MB: send less, or add files by path"
        )
