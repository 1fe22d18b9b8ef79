"""Surface normals and the direction of gravity, batched, on any device.

Vectors are in the camera's frame: x right, y down, z forward.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from rgbdet.structures import Camera
from rgbdet.structures.sizes import real, rounded

GRAVITY_THRESHOLDS = (45,) * 5 + (15,) * 5  # In degrees, one for each iteration.
SPACING = 4  # Between the normals that gravity is found from, in pixels at 640x480.
SQUARINGS = 6  # As many as float32 holds without scaling down.
POWERS = 3, 2  # Of the offsets that a plane's fit needs: for known pixels, and for their 1/Z.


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


def _moments(maps: Sequence[Tensor], radius: int, step: int) -> list[Tensor]:
    """Each window's sums of a map times 1, u, uu, v, uv, vv about its centre, for `POWERS`.

    They are transposed: (B, w, h).
    """
    if maps[0].device.type == "cpu" and not (
        torch.jit.is_tracing() or torch.compiler.is_exporting()
    ):
        return _moments_by_opencv(maps, radius, step)
    sums: list[Tensor] = []
    for one, powers in zip(maps, POWERS, strict=True):
        columns = _window_sums(one, radius, step, powers).permute(2, 0, 3, 1)
        for q, down in enumerate(columns.unbind()):
            sums += _window_sums(down, radius, step, powers - q).unbind(2)
    return [one.clone() for one in sums]  # In an export, writing to a view would be a scatter.


def _moments_by_opencv(maps: Sequence[Tensor], radius: int, step: int) -> list[Tensor]:
    """The same in a third of the time, with no map transposed in memory."""
    weights = np.arange(-radius, radius + 1, dtype=np.float32) ** np.float32([[0], [1], [2]])
    sums = np.empty((9, *maps[0][:, ::step].shape), maps[0].numpy().dtype)
    for frame in range(len(maps[0])):
        slots = iter(sums[:, frame])
        for one, powers in zip(maps, POWERS, strict=True):
            padded = np.pad(one[frame].numpy(), ((radius, radius), (0, 0)))
            windows = sliding_window_view(padded, 2 * radius + 1, 0)[::step]
            down = weights[:powers] @ windows.swapaxes(1, 2)
            for q in range(powers):
                for across in weights[: powers - q, None]:
                    cv2.filter2D(
                        down[:, q], -1, across, next(slots), borderType=cv2.BORDER_CONSTANT
                    )
    return list(torch.from_numpy(sums)[..., ::step].contiguous().mT)


def _normals(
    known: Tensor, inverse: Tensor, cameras: Sequence[Camera], radius: int, step: int | None = None
) -> list[Tensor]:
    """x, y and z of unit normals that point away from the camera, at every `step`th pixel.

    A plane is linear in 1/Z, which is fitted by least squares in a square window. Holes add
    nothing to a window; at a hole, or with too few neighbours to span a plane, the normal is 0.
    Sums are taken about each window's centre, where float32 is precise enough. Most steps are in
    place, since fresh memory costs more than their arithmetic.
    """
    stride = 1 if step is None else step
    count, su, suu, sv, suv, svv, sw, suw, svw = _moments((known, inverse), radius, stride)
    count = count.clamp_min_(1)
    mean_u, mean_v, mean_w = su / count, sv / count, sw.div_(count)
    suu, suv, svv = _minus(suu, su, mean_u), _minus(suv, su, mean_v), _minus(svv, sv, mean_v)
    suw, svw = _minus(suw, su, mean_w), _minus(svw, sv, mean_w)
    spread = _minus(suu * svv, suv, suv).clamp_min_(0.1)
    slope_u = _minus(svv.mul_(suw), suv, svw).div_(spread)
    slope_v = _minus(suu.mul_(svw), suv, suw).div_(spread)
    centre = _minus(_minus(mean_w, slope_u, mean_u), slope_v, mean_v)

    (x, y), (fx, fy, _, _) = rays(cameras, known), _intrinsics(cameras, known)
    rows, columns = (torch.arange(0, n, stride, device=known.device) for n in known.shape[1:])
    nx, ny = slope_u.mul_(fx), slope_v.mul_(fy)
    nz = _minus(_minus(centre, nx, x[:, 0, columns, None]), ny, y[:, None, rows, 0])
    scale = (nx * nx).addcmul_(ny, ny).addcmul_(nz, nz).clamp_min_(1e-37).rsqrt_()
    if step is not None:
        known = known.index_select(1, rows).index_select(2, columns)
    scale = scale.mul_(spread.sub_(0.1).sign_()).mul_(known.transpose(1, 2))
    return [part.mul_(scale).transpose(1, 2) for part in (nx, ny, nz)]


def _minus(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`total` less the product, in place."""
    return total.addcmul_(a, b, value=-1)


def gravity(surface_normals: Tensor) -> Tensor:
    """The direction, (B, 3), most parallel to floor-like normals and across wall-like ones."""
    points = surface_normals.flatten(2)
    down = points.new_tensor([0, 1, 0]).expand(points.shape[0], 3)
    shift = 1.01 * torch.eye(3, device=points.device)
    for degrees in GRAVITY_THRESHOLDS:
        cosine, angle = down[:, None].bmm(points).abs_(), math.radians(degrees)
        side = (cosine - math.cos(angle)).sign_() + (cosine - math.sin(angle)).sign_()
        scatter = (points * side).bmm(points.transpose(1, 2))  # 2 for a floor, -2 for a wall.
        # Power iteration finds the eigenvector of the greatest eigenvalue. Where a view
        # of one wall leaves a whole plane of them, the one nearest to the previous is taken.
        power = scatter / (2 * points.shape[2]) + shift
        for _ in range(2):
            for _ in range(SQUARINGS):
                power = power.bmm(power)
            power = power / power.amax((1, 2), keepdim=True)
        down = F.normalize(power.bmm(down[..., None])[..., 0] + 1e-9 * down, dim=1)
    return down


def height_and_angle(
    depth: Tensor, cameras: Sequence[Camera], spacing: int = SPACING
) -> tuple[Tensor, Tensor]:
    """Each pixel's height above the camera in depth's unit, and its normal's angle to gravity.

    Both are (B, H, W). The angle is in degrees: 0 on a floor, 90 on a wall, 180 on a ceiling.
    """
    # Windows of radius 3 and 10 suit 640x480, and cover the same part of the view at other sizes.
    scale = (real(depth.shape[1] * depth.shape[2]) / (640 * 480)) ** 0.5
    fine, coarse, step = (rounded(n * scale) for n in (3, 10, spacing))
    known = depth.sign().clamp_min_(0)
    inverse = known / depth.clamp_min(1e-9)
    down = gravity(torch.stack(_normals(known, inverse, cameras, coarse, step), 1))
    gx, gy, gz = down[:, :, None, None].unbind(1)
    nx, ny, nz = _normals(known, inverse, cameras, fine)
    angle = (nx * gx).addcmul_(ny, gy).addcmul_(nz, gz).clamp_(-1, 1).acos_().mul_(180 / math.pi)
    x, y = rays(cameras, depth)
    return (-(x * gx + gz) - y * gy).mul_(depth), angle
