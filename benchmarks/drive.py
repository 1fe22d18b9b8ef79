"""A rendered drive with exact depth: a textured road between houses, parked cars and poles.

Lengths are metres. x is right, y down and z along the street, with the road at y = 0.
"""

import json

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

HEIGHT, WIDTH, FOCAL = 96, 320, 186.0  # KITTI's field of view.
CAMERA = {"fx": FOCAL, "fy": FOCAL, "cx": (WIDTH - 1) / 2, "cy": (HEIGHT - 1) / 2}
SIGHT, SKY = 100, (150, 185, 230)
GRAINS = 0.08, 0.25, 0.8, 2.5


def street(random, length):
    """The least and the greatest corner of each box: (N, 2, 3). The first is the ground."""
    boxes = [((-1e3, 0, -1e3), (1e3, 1, 1e4))]
    # Ranges of: distance from the middle, width, height, length and the gap to the next.
    houses = (7, 15), (8, 8), (4, 14), (6, 18), (0, 6)
    cars = (2.6, 4.2), (1.7, 1.9), (1.3, 2.2), (3.8, 5), (1, 22)
    poles = (5, 6.5), (0.3, 0.5), (3, 6), (0.3, 0.5), (10, 35)
    for side in (-1, 1):
        for ranges in (houses, cars, poles):
            z = 0
            while z < length:
                near, width, height, long, gap = random.uniform(*np.transpose(ranges))
                left, right = sorted([side * near, side * (near + width)])
                boxes.append(((left, -height, z), (right, 0, z + long)))
                z += long + gap
    return np.float32(boxes)


def render(boxes, colours, noise, place, turn):
    """RGB, and depth with 0 in the sky. Grain that is finer than a pixel fades out."""
    rows, columns = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
    rays = [(columns - CAMERA["cx"]) / FOCAL, (rows - CAMERA["cy"]) / FOCAL, np.ones(len(rows))]
    rays = np.float32(turn @ rays + 1e-9)
    depth, owner = np.full(len(rows), np.inf, np.float32), np.zeros(len(rows), int)
    for n in np.flatnonzero((boxes[:, 1, 2] > place[2]) & (boxes[:, 0, 2] < place[2] + SIGHT)):
        a, b = (boxes[n] - place)[..., None] / rays
        enters = np.minimum(a, b).max(0)
        hit = (enters > 0) & (enters <= np.maximum(a, b).min(0)) & (enters < depth)
        depth[hit], owner[hit] = enters[hit], n
    sky, depth = np.isinf(depth), depth.clip(max=1e3)
    points = (place[:, None] + rays * depth).T
    face = np.abs(boxes[owner] - points[:, None]).min(1).argmin(1)
    pixel = np.arange(len(rows))
    u, v = (points[pixel, (face + n) % 3].reshape(HEIGHT, WIDTH) for n in (1, 2))
    footprint = (depth / FOCAL / np.abs(rays[face, pixel]) ** 0.7).reshape(HEIGHT, WIDTH, 1)
    grain = sum(
        cv2.remap(noise, u / size % 255, v / size % 255, cv2.INTER_LINEAR)
        * np.exp(-((footprint / size) ** 2))
        for size in GRAINS
    )
    light = np.float32([0.8, 1, 0.6])[face, None]
    image = colours[owner] * light * np.exp(0.2 * grain.reshape(-1, 3))
    image[sky], depth[sky] = SKY, 0
    return np.uint8(image.clip(0, 255)).reshape(HEIGHT, WIDTH, 3), depth.reshape(HEIGHT, WIDTH)


def write_drive(root, seed, frames, spacing=1):
    """The car changes speed, weaves and rocks. It moves 0.3 to 1.1 m in a `spacing` of 1."""
    random, time = np.random.default_rng(seed), spacing * np.arange(frames)
    speed, weave, pitch, roll = np.sin(time / [[13], [9], [2.3], [3.7]] + 7 * random.random((4, 1)))
    z = spacing * np.cumsum(0.7 + 0.4 * speed)
    places = np.float32([1.2 * weave, np.full(frames, -1.65), z]).T
    angles = np.c_[np.gradient(places[:, 0], z), 0.008 * pitch, 0.008 * roll]
    boxes = street(random, z[-1] + SIGHT)
    colours = random.uniform(60, 200, (len(boxes), 1)) * random.uniform(0.7, 1.2, (len(boxes), 3))
    colours[0] = 105
    noise = np.float32(random.normal(size=(256, 256, 1)) + random.normal(0, 0.3, (256, 256, 3)))
    noise[-1], noise[:, -1] = noise[0], noise[:, 0]
    for name in ("images", "depth"):
        (root / name).mkdir(parents=True)
    for n, turn in enumerate(Rotation.from_euler("YXZ", angles).as_matrix()):
        image, depth = render(boxes, colours, noise, places[n], turn)
        cv2.imwrite(root / f"images/{n:04d}.png", image[..., ::-1])
        np.save(root / f"depth/{n:04d}.npy", depth * (depth < SIGHT))
    (root / "camera.json").write_text(json.dumps(CAMERA | {"width": WIDTH, "height": HEIGHT}))
    return root
