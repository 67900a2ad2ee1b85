"""Choosing the store for a directory or a URL."""

import os
from pathlib import Path

from resight.errors import ResightError, require_extra
from resight.gallery.backends.sqlite import DATABASE_FILENAME, SqliteStore
from resight.gallery.store import Store
from resight.io.files import PathLike


def is_gallery(location: PathLike) -> bool:
    return "://" in os.fspath(location) or Path(location, DATABASE_FILENAME).is_file()


def create_store(location: PathLike) -> Store:
    """Return the store for `location`. The gallery need not exist yet."""
    scheme, separator, _ = os.fspath(location).partition("://")
    if not separator:
        return SqliteStore(Path(location))
    if scheme not in ("postgresql", "postgres"):
        raise ResightError(f"cannot open {scheme}:// addresses: give a path or a postgresql:// URL")
    require_extra("postgres", "a PostgreSQL gallery", "psycopg")
    from resight.gallery.backends.postgres import PostgresStore

    return PostgresStore(os.fspath(location))
