"""The public `Gallery`: the stored gallery, with the search that lives in the layers above it."""

from datetime import datetime

from numpy.typing import ArrayLike

from resight.api.groups import Groups
from resight.api.reviews import Reviews
from resight.gallery import gallery
from resight.gallery.embedding_records import validate_embeddings
from resight.gallery.labels import build_entry_filter
from resight.indexing.inputs import Scanning
from resight.options import SearchOptions
from resight.results import SearchResult
from resight.retrieval.corpus import open_corpus
from resight.retrieval.frame_people import FramePerson, list_frame_people
from resight.retrieval.ranker import Ranker


class Gallery(gallery.Gallery):
    __doc__ = gallery.Gallery.__doc__

    @property
    def reviews(self) -> Reviews:
        return Reviews(self)

    @property
    def groups(self) -> Groups:
        return Groups(self)

    def find_people(
        self, source_id: str, time_s: float = 0, scanning: Scanning | None = None
    ) -> list[FramePerson]:
        """Return the people in a frame: the stored ones, and those that the detector finds now.

        Args:
            source_id: A video or an image of the gallery.
            time_s: The time, in seconds into the video.
            scanning: The detector's options.
        """
        frame = self.read_frame(source_id, time_s)
        tracks = self.catalog.list_tracks(source_id, time_s, time_s)
        return list_frame_people(frame, time_s, tracks, scanning or Scanning())

    def search(
        self,
        embedding: ArrayLike,
        top: int = SearchOptions.top,
        *,
        false_hit_rate: float = SearchOptions.false_hit_rate,
        rerank: bool = False,
        adapt: bool = True,
        camera: str | int | None = None,
        person: str | int | None = None,
        after: datetime | str | None = None,
        before: datetime | str | None = None,
    ) -> SearchResult:
        """Rank the entries by their similarity to an embedding, as `resight.search` does.

        Args:
            embedding: (dimensions,) from the gallery's model; or (n, dimensions) for n queries.
            top: The number of hits per query.
            false_hit_rate: The fraction of searches for an absent person that may give a match.
            rerank: Apply k-reciprocal re-ranking.
            adapt: Remove each camera's bias from the scores.
            camera: Search only this camera.
            person: Search only the entries with this name.
            after: Search only from this time on.
            before: Search only before this time.

        Returns:
            A sequence of `Hit`, best first within each query. `queries[i].hits` are row i's.

        Example:
            >>> hits = gallery.search(gallery.model.embed("query.jpg")[0], top=10)
        """
        embeddings = validate_embeddings(embedding, self.model.card.dimensions, "embedding")
        camera, person = (None if label is None else str(label) for label in (camera, person))
        options = SearchOptions(top, false_hit_rate, rerank, camera, person, after, before, adapt)
        entry_filter = build_entry_filter(camera, person, after, before)
        names = [f"query {number}" for number in range(1, len(embeddings) + 1)]
        with (
            open_corpus(self, False, Scanning(), None, None) as corpus,
            corpus.open_snapshot() as snapshot,
        ):
            ranker = Ranker(snapshot.index, snapshot.calibration, options, entry_filter)
            rankings = list(map(ranker.rank, names, embeddings, strict=True))
            paths = {hit.path for ranking in rankings for hit in ranking.hits}
            scanned = snapshot.index.get_scan_summaries(paths)
        return SearchResult(
            queries=tuple(
                ranking.summarize(name, 1.0) for name, ranking in zip(names, rankings, strict=True)
            ),
            searched=rankings[0].searched if rankings else 0,
            scanned=tuple(scanned),
            skipped=(),
        )
