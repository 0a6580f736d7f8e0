"""Routing to the nearest centroid of term vectors."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dcq.support.bases import Sized
from dcq.text.batch import Annotator, Batch, Tags
from dcq.text.terms import TermVocabulary


@dataclass(frozen=True)
class CentroidRouter(Sized):
    vocabulary: TermVocabulary
    centroids: np.ndarray  # Terms x clusters.

    @property
    def n_clusters(self) -> int:
        return self.centroids.shape[1]

    @property
    def annotator(self) -> Annotator:
        return self.vocabulary.annotator

    def route(self, batch: Batch, tags: Tags) -> np.ndarray:
        return self.assign(self.vocabulary.transform(tags))

    def assign(self, vectors: sparse.csr_matrix) -> np.ndarray:
        """Find each vector's nearest centroid."""
        costs = np.square(self.centroids).sum(axis=0) - 2 * (vectors @ self.centroids)
        return costs.argmin(axis=1).astype(np.int32)
