"""Finding near duplicates among many frames, without comparing each with every other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from rgbdet.data.splitting.signature import Signature
from rgbdet.data.splitting.similarity import is_copy, is_near_duplicate, is_next_view, unit_rows
from rgbdet.data.splitting.thumbnail_maps import flipped, keypoints

FRAMES_AHEAD, CANDIDATES, FEWEST_VOTES = 3, 3, 4
# Keypoints cost milliseconds a frame. Larger sets are searched for flips and shifts alone.
MOST_FOR_KEYPOINTS = 2000
DIMENSIONS = 16

Signatures = tuple[Signature, ...]


def copy_sources(queries: Sequence[Signature], known: Sequence[Signature]) -> np.ndarray:
    """For each query, the index of the same image in `known`, or -1."""
    digests = {signature.digest: n for n, signature in reversed(list(enumerate(known)))}
    found = np.array([digests.get(query.digest, -1) for query in queries], int)
    if (found < 0).any():
        for a, b in _similar_images(queries, known, 2 * CANDIDATES):
            if found[a] < 0 and is_copy(queries[a], known[b]):
                found[a] = b
    return found


@lru_cache(maxsize=4)
def near_duplicates(queries: Signatures, known: Signatures) -> tuple[bool, ...]:
    """For each query, whether `known` holds a near duplicate of it."""
    found = copy_sources(queries, known) >= 0
    known = tuple(signature for signature in known if signature.thumbnail)
    thorough = len(queries) + len(known) <= MOST_FOR_KEYPOINTS
    for a, b in _candidates(queries, known, CANDIDATES, thorough):
        found[a] = found[a] or is_near_duplicate(queries[a], known[b], thorough)
    return tuple(found.tolist())


@lru_cache(maxsize=4)
def duplicate_pairs(signatures: Signatures) -> tuple[tuple[int, int], ...]:
    """Enough index pairs to connect near duplicates, and the views of a moving camera.

    Give the frames in order of capture.
    """
    from scipy.cluster.hierarchy import DisjointSet

    count, first = len(signatures), dict[str, int]()
    thorough = count <= MOST_FOR_KEYPOINTS
    pairs = [(first.setdefault(s.digest, n), n) for n, s in enumerate(signatures)]
    pairs += [(n, n + gap) for gap in range(1, FRAMES_AHEAD + 1) for n in range(count - gap)]
    pairs += _candidates(signatures, signatures, CANDIDATES + 1, thorough)
    groups, linked = DisjointSet(range(count)), []
    for a, b in dict.fromkeys((min(pair), max(pair)) for pair in pairs):
        pair, consecutive = (signatures[a], signatures[b]), thorough and b == a + 1
        if not groups.connected(a, b) and (
            is_near_duplicate(*pair, thorough) or (consecutive and is_next_view(*pair))
        ):
            groups.merge(a, b)
            linked.append((a, b))
    return tuple(linked)


def connect(count: int, links: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A group number for each of `count` items. links: batches of index pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = np.arange(count)
    for a, b in links:
        if (apart := groups[a] != groups[b]).any():
            edges = np.ones(apart.sum(), bool), (groups[a[apart]], groups[b[apart]])
            groups = connected_components(coo_array(edges, shape=(count, count)), False)[1][groups]
    return np.unique(groups, return_inverse=True)[1]


def _candidates(
    queries: Signatures, known: Signatures, count: int, thorough: bool
) -> list[tuple[int, int]]:
    pairs = list(_similar_images(queries, known, count))
    pairs += _shared_keypoints(queries, known, count) if thorough and known else []
    return list(dict.fromkeys(pairs))


def _nearest(queries: np.ndarray, known: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Approximate distances and indices, each (len(queries), count), along the principal axes."""
    from scipy.spatial import KDTree

    sample = known[:: len(known) // 2000 + 1].astype(np.float32)
    axes = cv2.PCACompute(sample, np.empty(0), maxComponents=DIMENSIONS)[1].T
    ranks = list(range(1, min(count, len(known)) + 1))
    return KDTree(known @ axes).query(queries @ axes, ranks, eps=4)


def _similar_images(
    queries: Sequence[Signature], known: Sequence[Signature], count: int
) -> Iterator[tuple[int, int]]:
    """For each query, the `count` closest images as they stand, and the closest flipped one."""
    places = [n for n, signature in enumerate(known) if signature.coarse]
    if not (queries and places):
        return
    rows = unit_rows(np.stack([known[n].coarse_image() for n in places]))
    plain, *others = map(unit_rows, flipped(np.stack([q.coarse_image() for q in queries])))
    nearest = _nearest(np.vstack([plain, *others]), rows, count)[1].reshape(8, len(queries), -1)
    for query in range(len(queries)):
        turned = nearest[1:, query, 0]
        fits = [own[query] @ rows[n] for own, n in zip(others, turned, strict=True)]
        yield from ((query, places[n]) for n in (*nearest[0, query], turned[np.argmax(fits)]))


def _shared_keypoints(
    queries: Signatures, known: Signatures, count: int
) -> Iterator[tuple[int, int]]:
    """For each query, the images that hold most of its keypoints' nearest neighbours."""
    theirs = [keypoints(signature).descriptors for signature in known]
    ours = [np.vstack(keypoints(signature)[1:]) for signature in queries]
    owners = np.repeat(np.arange(len(known)), [len(rows) for rows in theirs])
    if not (len(owners) and any(map(len, ours))):
        return
    votes = owners[_nearest(np.vstack(ours), np.vstack(theirs), 3)[1]]
    ends = np.cumsum([len(rows) for rows in ours])[:-1]
    for query, own in enumerate(np.split(votes, ends)):
        leaders = Counter(own.ravel().tolist()).most_common(count)
        yield from ((query, n) for n, total in leaders if total >= FEWEST_VOTES)
