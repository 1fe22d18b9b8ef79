"""`extract`, from phone scans."""

import json
import shutil
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
from bags import colour, depth

from rgbdet import Camera, RgbdetError
from rgbdet.api.extracting import extract
from rgbdet.data.dataset import open_dataset
from rgbdet.inference.video_file import video_file


def small_depth(n):
    return depth(n, aligned=True)[::2, ::2]


def write_stray_scan(folder, frames=4):
    for name in ("depth", "confidence"):
        (folder / name).mkdir(parents=True)
    with video_file(folder / "rgb.mp4", 30, (72, 96)) as append:
        for n in range(frames):
            append(colour(n))
            cv2.imwrite(folder / f"depth/{n:06d}.png", small_depth(n))
            cv2.imwrite(folder / f"confidence/{n:06d}.png", np.full((36, 48), 2, "u1"))
    (folder / "camera_matrix.csv").write_text("90.0, 0.0, 47.5\n0.0, 90.0, 35.5\n0.0, 0.0, 1.0")
    return folder


def write_record3d(folder, exr=False, **metadata):
    for name in ("rgb", "depth") if exr else ("rgbd",):
        (folder / name).mkdir(parents=True)
    for n in range(11):
        cv2.imwrite(folder / ("rgb" if exr else "rgbd") / f"{n}.jpg", colour(n)[..., ::-1])
        metres = (small_depth(n) / 1000).astype("f4")
        metres[0, 0] = np.nan
        if exr:
            channels = {"R": metres, "G": np.zeros_like(metres), "B": np.zeros_like(metres)}
            OpenEXR.File({}, channels).write(str(folder / f"depth/{n}.exr"))
        else:
            (folder / f"rgbd/{n}.depth").write_bytes(imagecodecs.lzfse_encode(metres.tobytes()))
    metadata |= {"w": 96, "h": 72, "K": [90, 0, 0, 0, 90, 0, 47.5, 35.5, 1], "fps": 30}
    (folder / ("metadata.json" if exr else "metadata")).write_text(json.dumps(metadata))
    return folder


def assert_frames(folder, count):
    samples = [frame.load() for frame in open_dataset(folder).frames]
    assert [round(1000 * sample.depth.median) - 2000 for sample in samples] == list(range(count))
    for n, sample in enumerate(samples):
        assert np.abs(sample.image.astype(int) - colour(n)).mean() < 6
    assert samples[0].camera == Camera(90, 90, 47.5, 35.5, (72, 96))
    return samples


def test_stray_scanner_with_autofocus():
    scan = write_stray_scan(Path("scan"))
    rows = (f"0.{n}, {n:06d}, {90 + 2 * (n == 3)}, 90, 47.5, 35.5\n" for n in range(4))
    (scan / "odometry.csv").write_text("timestamp, frame, fx, fy, cx, cy\n" + "".join(rows))
    assert extract(scan, "out")["format"] == "Stray Scanner"
    assert [sample.camera.fx for sample in assert_frames("out", 4)] == [90, 90, 90, 92]
    with pytest.raises(RgbdetError, match="no ROS or RealSense bag"):
        extract(scan, "other", rgb_topic="/rgb")


def test_the_shared_stray_scan(shared):
    result = extract(shared / "layouts/stray_scanner", "out")
    assert (result["frames"], result["depth_range_m"]) == (4, [0.8, 2.0])


def test_a_video_gives_images_alone():
    result = extract(write_stray_scan(Path("scan")) / "rgb.mp4", "out", frames=2)
    assert (result["frames"], result["with_depth"], result["truncated"]) == (2, 0, False)


@pytest.mark.parametrize("form", ["folder", "old", "r3d", "exr"])
def test_record3d(form):
    sizes = {} if form == "old" else {"dw": 48, "dh": 36}
    path = write_record3d(Path("scan"), form == "exr", **sizes)
    if form == "r3d":
        path = Path(shutil.make_archive("scan", "zip", path)).rename("scan.r3d")
    assert extract(path, "out")["format"] == "Record3D"
    assert assert_frames("out", 11)[0].depth.values[0, 0] == 0


def test_a_damaged_frame_is_reported_and_the_rest_are_written():
    scan = write_record3d(Path("scan"))
    (scan / "rgbd/10.depth").write_bytes(b"bvx2 and no more")
    assert (
        "1 frames could not be read. The first: scan, frame 10" in extract(scan, "out")["notes"][0]
    )
    assert_frames("out", 10)
