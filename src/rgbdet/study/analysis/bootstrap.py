"""Resampling the test frames."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rgbdet.evaluation.matches import Matches
from rgbdet.parallel.threads import prefetch_map

RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100
FEWEST_IMAGES, FEWEST_RECORDINGS = 10, 5


class Bootstrap:
    """Resamples whole recordings, and the same ones for every run, which pairs the runs.

    recordings: a number for each test image. Where they are too few for a verdict, images are
    drawn one by one, for an interval that speaks of these scenes alone.
    """

    def __init__(self, recordings: np.ndarray) -> None:
        _, units, sizes = np.unique(recordings, return_inverse=True, return_counts=True)
        # Kish's effective number: one long recording among short ones counts for less than it has.
        self.recordings = float(sizes.sum() ** 2 / np.square(sizes).sum())
        self.enough = len(units) >= FEWEST_IMAGES and self.recordings >= FEWEST_RECORDINGS
        self.units = units if self.enough else np.arange(len(units))
        self.freedom = max((self.recordings if self.enough else len(units)) - 1, 1)

    def weights(self, resamples: int) -> Iterator[np.ndarray]:
        """How often each image counts: once; and then in each resample."""
        yield np.ones((1, len(self.units)), np.uint8)
        random, count = np.random.default_rng(0), self.units.max() + 1
        for _ in range(resamples // RESAMPLES_AT_ONCE):
            drawn = random.multinomial(count, np.full(count, 1 / count), RESAMPLES_AT_ONCE)
            yield drawn.astype(np.uint8)[:, self.units]

    def class_ap(
        self, matches: Matches, resamples: int = RESAMPLES, only: np.ndarray | None = None
    ) -> np.ndarray:
        """(1 + resamples, classes): on the test images as they are, then on each resample.

        only: flags the images that count.
        """
        weights = (own if only is None else own * only for own in self.weights(resamples))
        return np.concatenate(list(prefetch_map(matches.class_ap, weights)))
