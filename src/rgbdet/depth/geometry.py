"""Surface normals and the direction of gravity, batched, on any device.

Vectors are in the camera's frame: x right, y down, z forward.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbdet.structures import Camera
from rgbdet.structures.sizes import real, rounded

GRAVITY_THRESHOLDS = (45,) * 5 + (15,) * 5  # In degrees, one for each iteration.
POWER_ITERATIONS = 6


def _intrinsics(cameras: Sequence[Camera], like: Tensor) -> list[Tensor]:
    """fx, fy, cx and cy, each (B, 1, 1). In an ONNX export a camera's fields are tensors."""
    columns = zip(*((c.fx, c.fy, c.cx, c.cy) for c in cameras), strict=True)
    return [torch.stack([like.new_ones(1, 1) * n for n in column]) for column in columns]


def rays(cameras: Sequence[Camera], depth: Tensor) -> tuple[Tensor, Tensor]:
    """X/Z as (B, 1, W) and Y/Z as (B, H, 1), for depth of shape (B, H, W)."""
    fx, fy, cx, cy = _intrinsics(cameras, depth)
    rows, columns = (torch.arange(n, device=depth.device) for n in depth.shape[1:])
    return (columns[None, None, :] - cx) / fx, (rows[None, :, None] - cy) / fy


def _window_sums(maps: Tensor, radius: int, step: int, powers: int) -> Tensor:
    """(B, H, W) to (B, h, powers, W): sums down each window, weighted by offset to 0, 1, 2..."""
    padded, offsets = F.pad(maps, (0, 0, radius, radius)), torch.arange(-radius, radius + 1)
    windows = padded.unfold(1, 2 * radius + 1, step).transpose(2, 3)
    weights = torch.stack([offsets * 0 + 1, offsets, offsets * offsets][:powers]).to(maps)
    return (
        torch.stack([weights @ one for one in windows.unbind()])
        if len(maps) > 1
        else (weights @ windows[0])[None]
    )


def _moments(maps: Tensor, radius: int, step: int, powers: int) -> list[list[Tensor]]:
    """[p][q]: each window's sum of maps * u**p * v**q about its centre, transposed: (B, w, h)."""
    down = _window_sums(maps, radius, step, powers).permute(2, 0, 3, 1).unbind()
    sums = [_window_sums(one, radius, step, powers - q).unbind(2) for q, one in enumerate(down)]
    return [[sums[q][p] for q in range(powers - p)] for p in range(powers)]


def normals(depth: Tensor, cameras: Sequence[Camera], radius: int, step: int = 1) -> Tensor:
    """Unit normals that point away from the camera, at every `step`th pixel: (B, 3, h, w).

    A plane is linear in 1/Z, which is fitted by least squares in a square window. Holes add
    nothing to a window; at a hole, or with too few neighbours to span a plane, the normal is 0.
    Sums are taken about each window's centre, where float32 is precise enough.
    """
    known = (depth > 0).to(depth.dtype)
    inverse = known / depth.clamp_min(1e-9)

    (count, sv, svv), (su, suv), (suu,) = _moments(known, radius, step, 3)
    (sw, svw), (suw,) = _moments(inverse, radius, step, 2)

    share = 1 / count.clamp_min(1)
    mean_u, mean_v, mean_w = su * share, sv * share, sw * share
    suu, suv, svv = (
        _minus_product(suu, su, mean_u),
        _minus_product(suv, su, mean_v),
        _minus_product(svv, sv, mean_v),
    )
    suw, svw = _minus_product(suw, su, mean_w), _minus_product(svw, sv, mean_w)
    spread = _minus_product(suu * svv, suv, suv)
    fitted, spread = spread > 0.1, spread.clamp_min(0.1)
    slope_u, slope_v = (
        _minus_product(svv * suw, suv, svw) / spread,
        _minus_product(suu * svw, suv, suw) / spread,
    )
    centre = _minus_product(_minus_product(mean_w, slope_u, mean_u), slope_v, mean_v)

    (x, y), (fx, fy, _, _) = rays(cameras, depth), _intrinsics(cameras, depth)
    rows, columns = (torch.arange(0, n, step, device=depth.device) for n in depth.shape[1:])
    nx, ny = slope_u * fx, slope_v * fy
    nz = _minus_product(_minus_product(centre, nx, x[:, 0, columns, None]), ny, y[:, None, rows, 0])
    length = (nx * nx + ny * ny + nz * nz).sqrt().clamp_min(1e-20)
    unit = (torch.stack([nx, ny, nz], 1) * (fitted.float() / length)[:, None]).transpose(2, 3)
    return known.index_select(1, rows).index_select(2, columns)[:, None] * unit


def _minus_product(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return total.addcmul(a, b, value=-1)


def gravity(surface_normals: Tensor) -> Tensor:
    """The direction, (B, 3), most parallel to floor-like normals and across wall-like ones."""
    points = surface_normals.flatten(2)
    down = points.new_tensor([0, 1, 0]).expand(points.shape[0], 3)
    for degrees in GRAVITY_THRESHOLDS:
        cosine = (down[:, None] @ points).abs()
        wall = cosine < math.sin(math.radians(degrees))
        floor = cosine > math.cos(math.radians(degrees))
        scatter = (points * (floor.float() - wall.float())) @ points.transpose(1, 2)
        # Power iteration finds the eigenvector of the greatest eigenvalue. Where a view
        # of one wall leaves a whole plane of them, the one nearest to the previous is taken.
        power = scatter / points.shape[2] + 1.01 * torch.eye(3, device=points.device)
        for _ in range(POWER_ITERATIONS):
            power = power @ power @ power @ power
            power = power / power.amax((1, 2), keepdim=True)
        down = F.normalize((power @ down[..., None])[..., 0] + 1e-9 * down, dim=1)
    return down


def height_and_angle(depth: Tensor, cameras: Sequence[Camera]) -> tuple[Tensor, Tensor]:
    """Each pixel's height above the camera in depth's unit, and its normal's angle to gravity.

    Both are (B, H, W). The angle is in degrees: 0 on a floor, 90 on a wall, 180 on a ceiling.
    """
    # Windows of radius 3 and 10 suit 640x480, and cover the same part of the view at other sizes.
    scale = (real(depth.shape[1] * depth.shape[2]) / (640 * 480)) ** 0.5
    fine, coarse, step = (rounded(n * scale) for n in (3, 10, 4))
    gx, gy, gz = gravity(normals(depth, cameras, coarse, step))[:, :, None, None].unbind(1)
    nx, ny, nz = normals(depth, cameras, fine).unbind(1)
    angle = (nx * gx + ny * gy + nz * gz).clamp(-1, 1).acos() * (180 / math.pi)
    x, y = rays(cameras, depth)
    return (-(x * gx + gz) - y * gy).mul_(depth), angle
