"""Fingerprints follow values, and nothing else."""

import hashlib
from dataclasses import field, make_dataclass

import numpy as np

from rgbdet.data.checks.frame_stats import image_digest
from rgbdet.storage.hashing import fingerprint


def test_it_is_the_hash_of_canonical_json():
    expected = hashlib.sha256(b'["a",{"x":[1,2.5],"y":null}]').hexdigest()
    assert fingerprint("a", {"y": None, "x": (np.int64(1), np.float32(2.5))}) == expected


def test_a_class_may_be_renamed_reordered_and_given_optional_fields():
    old, new = make_dataclass("Old", ["a", "b"]), make_dataclass("New", ["b", "c", "a"])
    assert fingerprint(old(1, 2)) == fingerprint(new(2, None, 1)) != fingerprint(new(2, 0, 1))


def test_every_value_counts_even_where_repr_leaves_it_out():
    holder = make_dataclass("Holder", [("values", np.ndarray, field(repr=False))])
    zeros, other = np.zeros(2000), np.eye(1, 2000, 1000)[0]
    arrays = zeros, other, zeros.reshape(2, -1), zeros.astype(np.int64)
    assert len({fingerprint(holder(array)) for array in arrays}) == 4
    assert fingerprint(1, 23) != fingerprint(12, 3)


def test_an_image_has_the_digest_that_stored_splits_hold():
    assert (
        image_digest(np.arange(12, dtype=np.uint8).reshape(2, 2, 3))
        == "3071ac54b4a84fb3865a7c009174e7d1"
    )
