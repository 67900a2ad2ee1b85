"""Naming a stream without the credentials in its URL."""

import os
import re

# Passwords are often not percent-encoded, so the user information ends at the last "@" that
# precedes the query.
_URL_PATTERN = re.compile(
    r"(?P<scheme>[\w+.:-]+://)?(?:(?:(?!\?[^@]*=).)*@)?"
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?",
    re.DOTALL,
)
_HOST_PATTERN = re.compile(r"([\w.-]*|\[[\w:.%]+\])(:\d*)?")
# The parameters by which recorders select a camera. Every other one may be a credential.
_PUBLIC_PARAMETER_PATTERN = re.compile(
    r"(?<![a-z0-9])(?:channel|chn|chid|subtype|stream|camera|cam|src)=[a-z0-9-]{1,15}(?![a-z0-9%-])",
    re.IGNORECASE,
)
_PATH_PARAMETERS_PATTERN = re.compile(r"[^/]*=.*", re.DOTALL)


def is_url(source: str) -> bool:
    return "://" in source


def is_camera_index(source: str) -> bool:
    return source.isascii() and source.isdigit()


def redact_url(source: str) -> str:
    """Return the name under which a URL, a camera index or a file is printed and stored."""
    if is_camera_index(source):
        return f"camera://{source}"
    if os.path.exists(source) or not re.search("://|[@?=]", source):
        return os.path.abspath(source)
    parts = _URL_PATTERN.match(source)
    assert parts
    scheme = parts["scheme"] or ""
    if not _HOST_PATTERN.fullmatch(parts["host"]):
        return f"{scheme}***"
    # Some cameras take their parameters in the path, as in /user=admin&password=x&channel=1.
    path = _PATH_PARAMETERS_PATTERN.sub("", parts["path"])
    parameters = f"{parts['path'].removeprefix(path)}&{parts['query'] or ''}"
    query = "&".join(_PUBLIC_PARAMETER_PATTERN.findall(parameters))
    return f"{scheme}{parts['host']}{path}" + f"?{query}" * bool(query)
