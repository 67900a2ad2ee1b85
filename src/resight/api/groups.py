"""The people whom a gallery shows, with stored corrections."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from resight.errors import ResightError
from resight.gallery import group_links
from resight.gallery.catalog import read_gallery_entries
from resight.gallery.gallery import Gallery
from resight.gallery.labels import build_entry_filter, normalize_label
from resight.gallery.records import GalleryEntry
from resight.gallery.schema import Snapshot
from resight.results import Group
from resight.retrieval.corrected_groups import apply_corrections
from resight.retrieval.grouping import build_groups, find_concurrent_pairs, label_identities

MAX_ENTRY_COUNT = 20_000  # clustering is quadratic


@dataclass(frozen=True)
class GalleryGroup(Group):
    """A `Group` of a gallery's entries."""

    members: tuple[GalleryEntry, ...]
    best_view: GalleryEntry
    person: str | None
    is_corrected: bool  # a user has merged or split it

    @property
    def ids(self) -> list[int]:
        return [member.id for member in self.members]

    @property
    def first_time(self) -> float | None:
        return min((m.time for m in self.members if m.time is not None), default=None)

    @property
    def last_time(self) -> float | None:
        return max((m.end_time for m in self.members if m.end_time is not None), default=None)


@dataclass(frozen=True)
class Grouping:
    """The result of `Groups.find`."""

    groups: tuple[GalleryGroup, ...]  # largest first
    entry_count: int
    brief_count: int  # the detections in one frame only that match no longer sighting


class Groups:
    """The groups of a gallery: `gallery.groups`."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._store = gallery, gallery.store

    def find(
        self,
        *,
        camera: str | None = None,
        after: datetime | str | None = None,
        before: datetime | str | None = None,
    ) -> Grouping:
        """Cluster the entries by identity. Names, merges and splits override the clustering.

        Args:
            camera: Only this camera.
            after: Only from this time on.
            before: Only before this time.
        """
        entry_filter, card = (
            build_entry_filter(camera, None, after, before),
            self._gallery.model.card,
        )
        with self._store.open_snapshot(card.fingerprint) as (index, metadata):
            transaction = cast("Snapshot", index).transaction
            ids = transaction.get_ids(entry_filter)
            if len(ids) > MAX_ENTRY_COUNT:
                raise ResightError(
                    f"{len(ids):,} entries are over the limit of {MAX_ENTRY_COUNT:,}: "
                    "narrow the window with `after`, `before` or `camera`"
                )
            if not len(ids):
                return Grouping((), 0, 0)
            entries, embeddings = read_gallery_entries(transaction, ids), index.get_embeddings(ids)
            sample = index.sample_entries()
            keys = group_links.read_group_keys(transaction, ids.tolist())
            key_names = group_links.read_key_names(transaction)
        names = {e.id: e.person or key_names.get(keys.get(e.id, "")) for e in entries}
        anchors = [names[e.id] or (("key", keys[e.id]) if e.id in keys else None) for e in entries]
        labels = label_identities(
            entries, embeddings, sample, metadata.calibration or card.calibration, None
        )
        labels = apply_corrections(labels, anchors, embeddings, find_concurrent_pairs(entries))
        clusters, brief_entries = build_groups(entries, embeddings, labels)
        brief = cast("list[GalleryEntry]", brief_entries)
        # A brief detection that a user has named or split off is a person.
        singles = [Group(f"entry_{e.id}", (e,), e) for e in brief if e.person or e.id in keys]
        groups = []
        for cluster in (*clusters, *singles):
            members = cast("tuple[GalleryEntry, ...]", cluster.members)
            person = next(filter(None, (names[member.id] for member in members)), None)
            best_view = cast("GalleryEntry", cluster.best_view)
            is_corrected = any(member.id in keys for member in members)
            groups.append(GalleryGroup(cluster.name, members, best_view, person, is_corrected))
        return Grouping(tuple(groups), len(entries), len(brief) - len(singles))

    def merge(self, ids: Collection[int], person: str | None = None) -> int:
        """Record that entries show one person, and return the size of their merged group.

        Args:
            ids: The `ids` of one or more groups.
            person: A name for them all. By default the name that some of them have.
        """
        with self._store.begin_write() as transaction:
            return group_links.merge_entries(transaction, ids, normalize_label(person))

    def split(self, ids: Collection[int], other_ids: Collection[int]) -> int:
        """Record that some entries of a group show another person, and return their count.

        Args:
            ids: The entries to take out. They become one group, and lose their name.
            other_ids: The rest of the group.
        """
        with self._store.begin_write() as transaction:
            return group_links.split_entries(transaction, ids, other_ids)
