"""HHA in plain NumPy and SciPy, written here as a stand-in for the port Depth2HHA-python.

It is not that port's code, but takes the same costly steps: float64, nine direct convolutions for
each window, and gravity from every pixel. It leaves out the port's loop over pixels in Python.
"""

import numpy as np
from scipy.signal import convolve2d


def normals(rays, centimetres, radius):
    """(H, W, 3), from the normal equations of 1/Z over X/Z, Y/Z and 1, by Cramer's rule."""
    known, window = centimetres > 0, np.ones((2 * radius + 1,) * 2)
    x, y, one = np.moveaxis(rays, 2, 0) * known
    inverse = known / centimetres.clip(1e-9)
    terms = x * x, x * y, x, y * y, y, one, x * inverse, y * inverse, inverse
    xx, xy, x, yy, y, one, *right = (convolve2d(term, window, "same") for term in terms)
    a, b, c = np.dstack([xx, xy, x]), np.dstack([xy, yy, y]), np.dstack([x, y, one])
    pairs = (b, c), (c, a), (a, b)
    plane = sum(np.cross(*pair) * r[..., None] for pair, r in zip(pairs, right, strict=True))
    return known[..., None] * plane / np.linalg.norm(plane, axis=2, keepdims=True).clip(1e-300)


def plain_hha(depth):
    camera, centimetres = depth.camera, 100 * depth.values.astype(float)
    v, u = np.indices(depth.size)
    rays = np.dstack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(u.shape)])
    coarse, down = normals(rays, centimetres, 10)[depth.known], np.array([0, 1, 0])
    for angle in np.radians([45] * 5 + [15] * 5):
        cosine = np.abs(coarse @ down)
        floor, wall = coarse[cosine > np.cos(angle)], coarse[cosine < np.sin(angle)]
        least = np.linalg.eigh(wall.T @ wall - floor.T @ floor)[1][:, 0]
        down = least * np.sign(least @ down)
    height = -(rays @ down) * centimetres
    height -= -130 if height.min() > -90 else height.min()
    slant = np.degrees(np.arccos((normals(rays, centimetres, 3) @ down).clip(-1, 1)))
    levels = np.dstack([31000 / centimetres.clip(100), height, slant + 38])
    return levels.round().clip(0, 255) * depth.known[..., None]
