"""Corrections to groups. Entries with one `group_key` are one person, and two keys are two."""

import secrets
from collections.abc import Collection, Iterable, Mapping

from resight.errors import ResightError
from resight.gallery.schema import Transaction


def read_group_keys(transaction: Transaction, ids: Iterable[int]) -> dict[int, str]:
    return dict(transaction.fetch_rows_in("SELECT * FROM group_links WHERE id IN {}", ids))


def read_key_names(transaction: Transaction) -> dict[str, str]:
    """Return the name of each key whose named entries agree on one."""
    return dict(
        transaction.fetch_rows(
            "SELECT group_key, min(person) FROM group_links JOIN entries USING (id) "
            "GROUP BY group_key HAVING count(DISTINCT person) = 1"
        )
    )


def merge_entries(transaction: Transaction, ids: Collection[int], person: str | None) -> int:
    """Give `ids`, and all that are linked to them, one key and one name; return their count."""
    keys = set(read_group_keys(transaction, ids).values())
    statement = "SELECT id FROM group_links WHERE group_key IN {}"
    linked_ids = {entry_id for (entry_id,) in transaction.fetch_rows_in(statement, keys)}
    statement = "SELECT id, person FROM entries WHERE id IN {}"
    names_by_id = dict(transaction.fetch_rows_in(statement, linked_ids.union(ids)))
    names = sorted(set(filter(None, names_by_id.values())))
    if person is None and len(names) > 1:
        raise ResightError(f"the entries are named {' and '.join(names)}: choose one as `person`")
    _write_links(transaction, names_by_id, secrets.token_hex(8))
    if name := person or next(iter(names), None):
        transaction.set_person(names_by_id, name)
    return len(names_by_id)


def split_entries(
    transaction: Transaction, ids: Collection[int], other_ids: Collection[int]
) -> int:
    """Give `ids` a new key and no name, and `other_ids` another key; return the count of `ids`."""
    if not (remaining_ids := set(other_ids).difference(ids)):
        raise ResightError("`other_ids` must hold the entries that stay in the group")
    keys = read_group_keys(transaction, remaining_ids)
    remaining_key = min(keys.values(), default=secrets.token_hex(8))
    _write_links(transaction, remaining_ids - keys.keys(), remaining_key)
    _write_links(transaction, ids, secrets.token_hex(8))
    return transaction.set_person(ids, None)


def transfer_group_keys(transaction: Transaction, successors: Mapping[int, int]) -> None:
    for entry_id, key in read_group_keys(transaction, successors).items():
        _write_links(transaction, [successors[entry_id]], key)


def _write_links(transaction: Transaction, ids: Iterable[int], key: str) -> None:
    transaction.execute_many(
        "INSERT INTO group_links SELECT id, ? FROM entries WHERE id = ? "
        "ON CONFLICT (id) DO UPDATE SET group_key = excluded.group_key",
        [(key, entry_id) for entry_id in sorted(ids)],
    )
