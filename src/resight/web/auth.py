"""Authentication, and the directories that clients may add files from."""

import contextlib
import ipaddress
import os
import secrets
import socket
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from resight.errors import ResightError
from resight.indexing.inputs import is_within_directories
from resight.io.files import PathLike
from resight.io.stream_urls import is_camera_index
from resight.web.peer_credentials import SocketAddress, can_identify_peers, is_own_connection

MIN_TOKEN_LENGTH = 16
_MAX_SESSIONS = 1000


class ForbiddenError(ResightError):
    """The request is well formed, but the access policy forbids it."""


class AccessPolicy:
    """Who may use the server.

    Without a `token`, only its owner: the user who started it. The system identifies the owner's
    connections; where it cannot, a token is generated for the owner. With a `token` the server is
    shared, and every client must send it, because a proxy can run as the owner.
    """

    def __init__(
        self,
        host: str = "127.0.0.1",
        token: str | None = None,
        host_names: Sequence[str] = (),
        allowed_directories: Sequence[PathLike] = (),
    ) -> None:
        self._is_network_reachable = not _is_loopback(host)
        if (self._is_network_reachable or host_names) and not token:
            raise ResightError(
                "other machines could reach this server, so it needs a token: "
                f"set RESIGHT_TOKEN to a secret of {MIN_TOKEN_LENGTH} characters or more"
            )
        if token and not (len(token) >= MIN_TOKEN_LENGTH and all("!" <= c <= "~" for c in token)):
            raise ResightError(
                f"the token must be {MIN_TOKEN_LENGTH} or more ASCII characters, without spaces"
            )
        for directory in allowed_directories:
            if not os.path.isdir(directory):
                raise ResightError(f"add_from={directory} is not a directory: give one that exists")
        self.is_shared = bool(token)
        self.token = token or (None if can_identify_peers() else secrets.token_urlsafe())
        # A browser sends a cookie to every port of a host, so the cookie is not the token.
        self._sessions: deque[str] = deque(maxlen=_MAX_SESSIONS)
        self.allowed_directories = [
            os.path.realpath(directory) for directory in allowed_directories
        ]
        machine_names = (
            [socket.gethostname(), f"{socket.gethostname()}.local"]
            if self._is_network_reachable
            else []
        )
        self._host_names = {
            name.lower() for name in ("localhost", host, *machine_names, *host_names)
        }

    def is_allowed_host(self, header: str) -> bool:
        """Prevent DNS rebinding: another site can point its own name at this machine."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            return "@" not in header and (
                name in self._host_names
                or ipaddress.ip_address(name).is_loopback
                or self._is_network_reachable
            )
        except ValueError:
            return False

    def is_authorized(
        self, client: SocketAddress | None, server: SocketAddress, authorization: str, session: str
    ) -> bool:
        if not self.is_shared and client and is_own_connection(client, server):
            return True
        scheme, _, credentials = authorization.partition(" ")
        return (scheme.lower() == "bearer" and self.is_valid_token(credentials)) or (
            self.token is not None
            and any(_compare_secrets(session, known) for known in self._sessions.copy())
        )

    def create_session(self) -> str:
        self._sessions.append(session := secrets.token_urlsafe())
        return session

    def end_session(self, session: str) -> None:
        with contextlib.suppress(ValueError):
            self._sessions.remove(session)

    def is_valid_token(self, token: str) -> bool:
        return self.token is not None and _compare_secrets(token, self.token)

    @property
    def can_add_by_path(self) -> bool:
        """Adding a file exposes it to the client, so by default only the owner may."""
        return bool(self.allowed_directories) or not self.is_shared

    def validate_source_path(self, path: str) -> None:
        if not self.can_add_by_path:
            raise ForbiddenError("adding by path is off: start the server with `add_from`")
        if self.allowed_directories and not is_within_directories(path, self.allowed_directories):
            raise ForbiddenError(
                f"only files in {' or '.join(self.allowed_directories)} may be added"
            )
        if not Path(os.path.realpath(path)).name:
            raise ResightError(f"{path} is the whole disk: give a directory or a file")

    def validate_stream_url(self, url: str) -> None:
        """A file follows the rules for adding by path, and a local camera is the owner's alone."""
        if is_camera_index(url):
            if self.is_shared:
                raise ForbiddenError("a shared server does not open its machine's own cameras")
        elif os.path.isabs(url):
            self.validate_source_path(url)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _compare_secrets(credentials: str, secret: str) -> bool:
    return secrets.compare_digest(credentials.encode(), secret.encode())
