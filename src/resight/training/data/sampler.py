"""PK sampling: P identities per batch, with K images of each."""

import math

import numpy as np
from numpy.typing import NDArray

from resight.training.recipe import BatchConfig

_MAX_COUNTED_IMAGES = 24
_DATASET_SIZE_POWER = 0.6


class IdentitySampler:
    """Samples `batch.people` distinct identities and `batch.images` consecutive crops of each.

    With `batch.dataset_groups`, a batch has that many groups, each sampled from one dataset, so
    that negatives cannot be distinguished by dataset. Identities are distinct within a group.

    The sampler is stateless, so a resumed run samples the same batches as an uninterrupted one.
    """

    def __init__(
        self,
        labels: NDArray[np.int64],
        batch: BatchConfig,
        class_datasets: NDArray[np.int64] | None = None,
    ) -> None:
        """`class_datasets` is each identity's dataset index, for `batch.dataset_groups`."""
        image_counts = np.bincount(labels)
        self._indices_by_label = np.split(
            np.argsort(labels, kind="stable"), np.cumsum(image_counts)[:-1]
        )
        weights = image_counts.clip(
            min=batch.least_crops
        )  # at 1, crops are sampled about uniformly
        self._group_count = batch.dataset_groups or 1
        self._pools = [np.arange(len(image_counts))]  # the identities that may share a group
        self._pool_probabilities = np.ones(1)
        if batch.dataset_groups:
            assert class_datasets is not None
            self._pools = [
                np.flatnonzero(class_datasets == index) for index in np.unique(class_datasets)
            ]
            # Temper the counts, so that large identities and datasets do not dominate.
            capped = weights.clip(max=_MAX_COUNTED_IMAGES)
            sizes = np.array([capped[pool].sum() for pool in self._pools]) ** _DATASET_SIZE_POWER
            self._pool_probabilities, weights = sizes / sizes.sum(), np.sqrt(capped)
        self._probabilities = [weights[pool] / weights[pool].sum() for pool in self._pools]
        self._group_size = min(batch.people // self._group_count, *map(len, self._pools))
        self.identities_per_batch = self._group_count * self._group_size
        self._images_per_identity = batch.images
        self.batch_size = self.identities_per_batch * batch.images
        self.steps_per_epoch = math.ceil(len(labels) / self.batch_size)

    def sample_every_identity(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return the indices of at most `batch.images` distinct crops of each identity."""
        count = self._images_per_identity
        return np.concatenate([rng.permutation(crops)[:count] for crops in self._indices_by_label])

    def sample_batch(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return the crop indices of one batch. An identity with too few crops repeats them."""
        pool_indices = np.zeros(self._group_count, int)
        if len(self._pools) > 1:
            pool_indices = rng.choice(
                len(self._pools), self._group_count, p=self._pool_probabilities
            )
        sampled_labels = np.concatenate(
            [
                rng.choice(
                    self._pools[index],
                    self._group_size,
                    replace=False,
                    p=self._probabilities[index],
                )
                for index in pool_indices
            ]
        )
        return np.concatenate(
            [
                np.resize(rng.permutation(self._indices_by_label[label]), self._images_per_identity)
                for label in sampled_labels
            ]
        )
