"""`cache`."""

from __future__ import annotations

from typing_extensions import Unpack

from rgbdet.config.options import CacheOptions, build, require_known
from rgbdet.storage.cache import PARTS, cache_limit, cache_root, entries
from rgbdet.types.generated import CacheKwargs
from rgbdet.types.results import CachePart, CacheResult


def cache(**options: Unpack[CacheKwargs]) -> CacheResult:
    """The cache's folder, its limit, and the size of each part. `clear=True` empties it."""
    require_known(options, CacheOptions)
    root, parts, freed = cache_root(), dict[str, CachePart](), 0
    for part in PARTS:
        for path, status in entries(root, part) if build(CacheOptions, options).clear else ():
            path.unlink(missing_ok=True)
            freed += status.st_size
        sizes = [status.st_size for _, status in entries(root, part)]
        parts[part] = {"entries": len(sizes), "bytes": sum(sizes)}
    return {"folder": str(root), "limit_bytes": cache_limit(), "parts": parts, "freed_bytes": freed}
