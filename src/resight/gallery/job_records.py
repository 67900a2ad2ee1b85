"""The stored status of a server's jobs, as JSON documents."""

from collections.abc import Iterable

from resight.gallery.store import Store


def read_jobs(store: Store) -> list[str]:
    with store.begin_read() as transaction:
        return [row[0] for row in transaction.fetch_rows("SELECT document FROM jobs ORDER BY id")]


def write_job(store: Store, job_id: int, document: str) -> None:
    with store.begin_write() as transaction:
        transaction.fetch_rows(
            "INSERT INTO jobs VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET document = excluded.document",
            job_id,
            document,
        )


def delete_jobs(store: Store, job_ids: Iterable[int]) -> None:
    with store.begin_write() as transaction:
        if list(transaction.fetch_rows_in("DELETE FROM jobs WHERE id IN {} RETURNING 1", job_ids)):
            transaction.request_erasure()
