"""Rendered table tops whose 3D boxes are known, seen by a sensor with the usual faults."""

from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rgbdet import Boxes3D, Camera, DepthMap

# Parts as kind, centre and size in a unit box with z up; then the ranges of its sides in cm.
SHAPES = {
    "carton": ([("cube", (0, 0, 0), (1, 1, 1))], (6, 16), (3, 7), (7, 21)),
    "flat box": ([("cube", (0, 0, 0), (1, 1, 1))], (7, 18), (5, 12), (2.5, 6)),
    "can": ([("cylinder", (0, 0, 0), (1, 1, 1))], (6, 11), None, (3, 14)),
    "ball": ([("ball", (0, 0, 0), (1, 1, 1))], (5, 10), None, (5, 10)),
    "bottle": (
        [
            ("cylinder", (0, 0, -0.175), (1, 1, 0.65)),
            ("ball", (0, 0, 0.15), (1, 1, 0.45)),
            ("cylinder", (0, 0, 0.35), (0.3, 0.4, 0.3)),
        ],
        (8, 11),
        (5.5, 8),
        (16, 25),
    ),
    "mug": (
        [("tube", (-0.13, 0, 0), (0.74, 1, 1)), ("cube", (0.36, 0, 0), (0.28, 0.15, 0.6))],
        (11, 12),
        (8.2, 8.8),
        (7, 11),
    ),
    "bowl": ([("bowl", (0, 0, 0.5), (1, 1, 2))], (13, 18), None, (5, 7)),
    "drill": (
        [
            ("ball", (0, 0, 0.33), (1, 0.9, 0.34)),
            ("cylinder", (-0.15, 0, -0.05), (0.22, 0.65, 0.7)),
            ("cube", (-0.08, 0, -0.4), (0.5, 1, 0.2)),
        ],
        (16, 19),
        (5, 6.5),
        (17, 20),
    ),
    "tool": (
        [("cube", (0, 0, 0), (1, 0.25, 1)), ("cube", (0.4, 0, 0), (0.2, 1, 1))],
        (14, 22),
        (6, 10),
        (1.5, 3.5),
    ),
}


def turn(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


def looking_at(target, distance, pitch, heading=0.0, roll=0.0):
    """A camera's pose, 4x4, in a world whose z is up."""
    pose = np.eye(4)
    pose[:3, :3] = turn("z", heading) @ turn("x", -90 - pitch) @ turn("z", roll)
    pose[:3, 3] = target - distance * pose[:3, 2]
    return pose


@np.errstate(all="ignore")
def _hit(kind, origin, rays):
    """How far along (N, 3) rays a part that spans -1 to 1 is met; infinite if it is missed."""
    ends = (np.array([-1, 1])[:, None, None] - origin) / rays
    enter, leave = ends.min(0), ends.max(0)
    if kind == "cube":
        return np.where(enter.max(1) < leave.min(1), enter.max(1), np.inf)
    axes = np.array([1.0, 1, kind in ("ball", "bowl")])
    a, b = rays**2 @ axes, rays @ (origin * axes)
    root = np.sqrt(b**2 - a * (origin**2 @ axes - 1))
    near, far = (-b - root) / a, (-b + root) / a
    if kind in ("tube", "bowl"):
        heights = origin[2] + np.array([near, far]) * rays[:, 2]
        return np.where((heights > -1) & (heights < (kind == "tube")), [near, far], np.inf).min(0)
    near, far = np.maximum(near, enter[:, 2]), np.minimum(far, leave[:, 2])
    return np.where(near < far, near, np.inf)


def render(solids, pose, camera, table=True):
    """Exact depth, and each pixel's solid or -1. A solid: shape, centre, size, rotation."""
    ys, xs = np.indices(camera.size).reshape(2, -1)
    rays = np.vstack([camera.rays(xs, ys), np.ones(len(xs))]).T @ pose[:3, :3].T
    eye, down = pose[:3, 3], np.maximum(-rays[:, 2], 1e-9)
    on_table = (np.abs(eye + rays * (eye[2] / down)[:, None])[:, :2] < 0.55).all(1)
    depth = np.minimum(np.where(on_table, eye[2], eye[2] + 0.7) / down, 3) * table
    depth = np.where(depth > 0, depth, np.inf)
    owners = np.full(len(xs), -1)
    directions = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    for number, (shape, centre, size, rotation) in enumerate(solids):
        towards = centre - eye
        near = np.flatnonzero(directions @ towards > np.sqrt(towards @ towards - size @ size / 4))
        origin, local = -towards @ rotation, rays[near] @ rotation
        for kind, middle, sides in SHAPES[shape][0]:
            half = size * sides / 2
            distance = _hit(kind, (origin - size * middle) / half, local / half)
            nearer = distance < depth[near]
            depth[near[nearer]], owners[near[nearer]] = distance[nearer], number
    depth = np.where(np.isfinite(depth), depth, 0).astype(np.float32)
    return depth.reshape(camera.size), owners.reshape(camera.size)


def sensed(depth, camera, random):
    """With edges that are shifted, blurred into flying pixels or lost, and with holes and noise."""

    def blobs(pixels):
        coarse = random.standard_normal([side // pixels + 2 for side in depth.shape], np.float32)
        return cv2.resize(coarse, depth.shape[::-1], interpolation=cv2.INTER_CUBIC)

    pixel = camera.fx / 570
    ys, xs = np.indices(depth.shape, np.float32)
    xs, ys = (own + pixel * (random.normal(0, 1) + 0.7 * blobs(6)) for own in (xs, ys))
    depth = cv2.remap(depth, xs, ys, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    square = np.ones((2 * max(1, round(pixel)) + 1,) * 2, np.uint8)
    edges = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, square) > 0.03 * depth
    lost = (edges & (blobs(8) > random.uniform(-1.5, 1.5))) | (blobs(24) > 1.9)
    lost |= cv2.erode(depth, square) == 0
    depth = cv2.blur(depth, square.shape)
    depth = depth + 0.0015 * depth**2 * (blobs(5) + 0.5 * blobs(1))
    return (depth * ~lost).round(3)


def arrangement(random, count=5):
    """Solids that stand, lie, lean or sit on a box, with how each is placed."""
    solids, ways = [], []
    while len(solids) < count:
        shape = random.choice(list(SHAPES))
        width, length, height = (r and random.uniform(*r) / 100 for r in SHAPES[shape][1:])
        size, way = np.array([width, length or width, height]), "standing"
        rotation, chance = turn("z", random.uniform(0, 360)), random.random()
        if chance < 0.25 and shape in ("carton", "can", "bottle", "drill"):
            rotation, way = rotation @ turn("x", 90), "lying"
        elif chance > 0.75 and shape in ("carton", "flat box"):
            rotation, way = rotation @ turn("x", random.uniform(15, 75)), "leaning"
        centre = np.array([*random.uniform(-0.17, 0.17, 2), np.abs(rotation[2]) @ size / 2])
        reach = np.linalg.norm(np.abs(rotation[:2]) @ size) / 3
        if solids and solids[-1][0] == "flat box" and ways[-1] == "standing" and way != "leaning":
            centre += (*(solids[-1][1] - centre)[:2], solids[-1][2][2])
            way = "stacked"
        elif any(np.hypot(*(centre - c)[:2]) < reach + s[:2].max() / 2 for _, c, s, _ in solids):
            continue
        solids.append((shape, centre, size, rotation))
        ways.append(way)
    return solids, ways


def in_camera(solids, pose):
    _, centres, sizes, rotations = map(np.array, zip(*solids, strict=True))
    return Boxes3D((centres - pose[:3, 3]) @ pose[:3, :3], sizes, pose[:3, :3].T @ rotations)


def scene(seed, table=True, size=(480, 640), distortion=None):
    """Masks, sensed depth, true boxes and a description of each, from 10 to 90 degrees above."""
    random = np.random.default_rng(seed)
    solids, ways = arrangement(random)
    focal = random.uniform(570, 1070)
    camera = Camera(focal, focal, 319.5, 239.5, (480, 640), distortion).at(size)
    pitch = random.uniform(10, 60) if random.random() < 0.8 else random.uniform(70, 90)
    distance = random.uniform(0.8, 1.05) * (focal / 1070) ** 0.5
    pose = looking_at(np.array([0, 0, 0.06]), distance, pitch, 0, random.uniform(-10, 10))
    depth, owners = render(solids, pose, camera, table)
    masks = owners == np.arange(len(solids))[:, None, None]
    seen = masks.mean((1, 2)) > 0.002
    kinds = [(solid[0], way, pitch) for solid, way in zip(solids, ways, strict=True)]
    depth = DepthMap(sensed(depth, camera, random), camera=camera)
    return masks[seen], depth, in_camera(solids, pose)[seen], [kinds[n] for n in seen.nonzero()[0]]


_CELLS = np.array(list(product((np.arange(24) + 0.5) / 24 - 0.5, repeat=3)))


def iou_3d(found, truth):
    """Row by row, by counting the cells of the smaller box that lie in the larger. 0 if unknown."""
    ious = np.zeros(len(truth))
    for row in found.known.nonzero()[0]:
        small, large = sorted((found[row], truth[row]), key=lambda box: box.sizes.prod())
        points = _CELLS * small.sizes @ small.rotations[0].T + small.centres - large.centres
        inside = (np.abs(points @ large.rotations[0]) <= large.sizes / 2).all(1).mean()
        ious[row] = inside / (1 - inside + large.sizes.prod() / small.sizes.prod())
    return ious
