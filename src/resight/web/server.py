"""`resight serve`."""

import contextlib
import socket
from collections.abc import Callable, Sequence

from PIL import Image

from resight.errors import ResightError, require_extra
from resight.gallery.gallery import Gallery, open_gallery
from resight.indexing.inputs import Scanning
from resight.inference.embedder import Model
from resight.io.files import PathLike
from resight.web.auth import AccessPolicy

_SHUTDOWN_TIMEOUT_S = 5


def serve(
    gallery: PathLike | Gallery,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: str | None = None,
    allow_host: Sequence[str] = (),
    add_from: Sequence[PathLike] = (),
    scanning: Scanning | None = None,
    on_ready: Callable[[str], None] = print,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> None:
    """Serve the web page and the HTTP API until interrupted, creating the gallery if necessary.

    Args:
        gallery: A directory, a postgresql:// URL or an open `Gallery`.
        port: The TCP port; with 0, the system picks one.
        host: The address to listen on. Any but loopback needs a `token`.
        token: The secret that every client must send. Without it, the server answers only the
            user who started it.
        allow_host: Further host names of the server. They need a `token`.
        add_from: The only directories from which files may be added by path. With a `token`,
            none may be added unless this is given.
        scanning: The options for videos and scenes.
        on_ready: Called with the page's address once the server listens. Where the system does not
            identify that user's connections, the address ends in `/?token=` and a generated token.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Example:
        >>> resight.serve("my-gallery", port=8080)
    """
    require_extra("web", "serving the web page", "fastapi", "uvicorn", "python_multipart")
    import uvicorn

    from resight.web.app import create_app
    from resight.web.state import AppState

    access = AccessPolicy(host, token, allow_host, add_from)
    with (
        _create_listener(host, port) as listener,
        open_gallery(gallery, model, device, create=True) as served_gallery,
    ):
        served_gallery.model.embed(Image.new("RGB", (1, 1)))  # warm up for the first search
        served_gallery.cameras()  # both calls fill the cache of label counts
        served_gallery.people()
        config = uvicorn.Config(
            create_app(AppState(served_gallery, access, scanning or Scanning(), device)),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        )
        with contextlib.suppress(KeyboardInterrupt):
            address = _format_address(host, listener.getsockname()[1])
            is_token_generated = access.token and not access.is_shared
            on_ready(f"{address}/?token={access.token}" if is_token_generated else address)
            uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ResightError(
            f"cannot listen on {host}, port {port}: {cause}; set another `port` or `host`"
        ) from error
    # Connections inherit it. Without it a response's body waits 40 ms for the ACK of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_address(host: str, port: int) -> str:
    if host in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
