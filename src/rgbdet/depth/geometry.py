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

GRAVITY_ROUNDS = (45,) * 5 + (15,) * 5


def rays(cameras: Sequence[Camera], depth: Tensor) -> tuple[Tensor, Tensor]:
    """X/Z as (B, 1, W) and Y/Z as (B, H, 1), for depth of shape (B, H, W)."""
    table = depth.new_tensor([[c.fx, c.fy, c.cx, c.cy] for c in cameras])
    fx, fy, cx, cy = table[:, :, None, None].unbind(1)
    rows, columns = (torch.arange(n, device=depth.device) for n in depth.shape[1:])
    return (columns[None, None, :] - cx) / fx, (rows[None, :, None] - cy) / fy


def _slide(maps: Tensor, dim: int, radius: int, step: int, powers: int) -> list[Tensor]:
    """Sums along `dim` over each window, weighted by the offset from its centre to 0, 1, 2..."""
    length = maps.shape[dim]
    padded = F.pad(maps, (radius, radius) if dim == -1 else (0, 0, radius, radius))

    def shifted(offset: int) -> Tensor:
        span = slice(radius + offset, radius + offset + length, step)
        return padded[..., span] if dim == -1 else padded[..., span, :]

    total = shifted(0).clone()
    sums = [total, *(torch.zeros_like(total) for _ in range(powers - 1))]
    for offset in range(1, radius + 1):
        ahead, behind = shifted(offset), shifted(-offset)
        for power, weighted in enumerate(sums):
            weighted.add_(ahead, alpha=offset**power).add_(behind, alpha=(-offset) ** power)
    return sums


def normals(depth: Tensor, cameras: Sequence[Camera], radius: int, step: int = 1) -> Tensor:
    """Unit normals that point away from the camera, at every `step`th pixel: (B, 3, h, w).

    A plane is linear in 1/Z, which is fitted by least squares in a square window. Holes add
    nothing to a window; at a hole, or with too few neighbours to span a plane, the normal is 0.
    Sums are taken about each window's centre, where float32 is precise enough.
    """
    known = (depth > 0).to(depth.dtype)
    inverse = known / depth.clamp_min(1e-9)

    k0, k1, k2 = _slide(known, -2, radius, step, 3)
    count, su, suu = _slide(k0, -1, radius, step, 3)
    sv, suv = _slide(k1, -1, radius, step, 2)
    (svv,) = _slide(k2, -1, radius, step, 1)
    w0, w1 = _slide(inverse, -2, radius, step, 2)
    sw, suw = _slide(w0, -1, radius, step, 2)
    (svw,) = _slide(w1, -1, radius, step, 1)

    count.clamp_min_(1)
    mean_u, mean_v, mean_w = su / count, sv / count, sw / count
    suu.addcmul_(su, mean_u, value=-1)
    suv.addcmul_(su, mean_v, value=-1)
    svv.addcmul_(sv, mean_v, value=-1)
    suw.addcmul_(su, mean_w, value=-1)
    svw.addcmul_(sv, mean_w, value=-1)
    spread = (suu * svv).addcmul_(suv, suv, value=-1)
    fitted = (spread > 0.1) * known[:, ::step, ::step]
    spread.clamp_min_(0.1)
    slope_u = (svv * suw).addcmul_(suv, svw, value=-1).div_(spread)
    slope_v = (suu * svw).addcmul_(suv, suw, value=-1).div_(spread)
    centre = mean_w.addcmul_(slope_u, mean_u, value=-1).addcmul_(slope_v, mean_v, value=-1)

    x, y = rays(cameras, depth)
    focal = depth.new_tensor([[c.fx, c.fy] for c in cameras])[:, :, None, None]
    nx, ny = slope_u.mul_(focal[:, 0]), slope_v.mul_(focal[:, 1])
    nz = centre.addcmul_(nx, x[..., ::step], value=-1).addcmul_(ny, y[:, ::step], value=-1)
    length = (nx * nx).addcmul_(ny, ny).addcmul_(nz, nz).sqrt_().clamp_min_(1e-20)
    return torch.stack([nx, ny, nz], 1).mul_(fitted.div_(length)[:, None])


def gravity(surface_normals: Tensor) -> Tensor:
    """The direction, (B, 3), most parallel to floor-like normals and across wall-like ones."""
    points = surface_normals.flatten(2)
    down = points.new_tensor([0, 1, 0]).expand(len(points), 3)
    for degrees in GRAVITY_ROUNDS:
        cosine = (down[:, None] @ points).abs_()
        wall = cosine < math.sin(math.radians(degrees))
        floor = cosine > math.cos(math.radians(degrees))
        scatter = (points * (wall.float() - floor.float())) @ points.mT
        # A view of one wall leaves a whole plane of answers: this nudge keeps the previous one.
        scatter -= 1e-5 * points.shape[2] * down[:, :, None] * down[:, None, :]
        least = torch.linalg.eigh(scatter.cpu()).eigenvectors[..., 0].to(points.device)
        down = torch.where((least * down).sum(1, keepdim=True) < 0, -least, least)
    return down


def upright(depth: Tensor, cameras: Sequence[Camera]) -> tuple[Tensor, Tensor]:
    """Each pixel's height above the camera in depth's unit, and its normal's angle to gravity.

    Both are (B, H, W). The angle is in degrees: 0 on a floor, 90 on a wall, 180 on a ceiling.
    """
    # Windows of radius 3 and 10 suit 640x480, and cover the same part of the view at other sizes.
    scale = math.sqrt(depth.shape[1] * depth.shape[2] / (640 * 480))
    fine, coarse, step = (max(1, round(n * scale)) for n in (3, 10, 4))
    gx, gy, gz = gravity(normals(depth, cameras, coarse, step))[:, :, None, None].unbind(1)
    nx, ny, nz = normals(depth, cameras, fine).unbind(1)
    angle = (nx * gx).addcmul_(ny, gy).addcmul_(nz, gz).clamp_(-1, 1).acos_().rad2deg_()
    x, y = rays(cameras, depth)
    return (-(x * gx + gz) - y * gy).mul_(depth), angle
