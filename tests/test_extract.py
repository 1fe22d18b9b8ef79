"""`extract`, from bags."""

import json
import shutil
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from bags import EPOCH, MS, BagWriter, box_mask, colour, depth, rvl, time_of, write_bag
from PIL import Image

import rgbdet
from rgbdet import RgbdetError
from rgbdet.api.extracting import extract
from rgbdet.config.options import DepthOptions
from rgbdet.config.recordings import RecordingOptions
from rgbdet.data.dataset import open_dataset
from rgbdet.data.frames.edges import agreements
from rgbdet.data.recordings.names import recording_of
from rgbdet.data.recordings.opening import open_recording
from rgbdet.data.recordings.ros import images
from rgbdet.data.recordings.ros.rvl import decode_rvl

KINDS = ["bag", "bag-lz4", "bag-bz2", "mcap", "mcap-storage", "db3", "db3-file", "db3-message"]


def named(kind):
    return Path("a.bag" if kind.startswith("bag") else "a")


def read(folder, part):
    return [np.asarray(Image.open(path)) for path in sorted(Path(folder, part).iterdir())]


def walls(folder):
    """Which frame each depth map is of."""
    return [int(np.median(values)) - 2000 for values in read(folder, "depth")]


def overlap(folder, frames):
    """The least IoU of the box in depth with the box in colour."""
    masks = [((d > 0) & (d < 900), box_mask(n)) for d, n in zip(read(folder, "depth"), frames)]  # noqa: B905
    return min((a & b).sum() / (a | b).sum() for a, b in masks)


@pytest.mark.parametrize("kind", KINDS)
def test_every_storage_gives_images_and_registered_depth(kind):
    result = extract(write_bag(named(kind), kind), "out")
    assert np.array_equal(read("out", "images"), [colour(n) for n in range(6)])
    assert walls("out") == list(range(6))
    assert overlap("out", range(6)) > 0.85
    assert result["gap_ms"] == {"median": 4, "max": 4}
    assert (result["frames"], result["registered"], result["truncated"]) == (6, True, False)
    sample = open_dataset("out").frames[0].load()
    assert sample.camera == rgbdet.Camera(90, 90, 47.5, 35.5, (72, 96))
    assert sample.depth.span == pytest.approx((0.8, 2.0))


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
@pytest.mark.parametrize("codec", ["", " png", " rvl"])
def test_compressed_topics(encoding, codec):
    bag = write_bag(Path("a"), "mcap", [0], jpeg=True, form=f"{encoding}; compressedDepth{codec}")
    extract(bag, "out")
    (image,) = Path("out/images").iterdir()
    assert image.read_bytes() == cv2.imencode(".jpg", colour(0)[..., ::-1])[1].tobytes()
    assert np.unique(read("out", "depth")[0]).tolist()[-2:] == [800, 2000]


def test_rvl_decodes_what_it_is_given():
    random = np.random.default_rng(0)
    for share in (0, 0.1, 0.9, 1):
        values = (random.integers(1, 65536, 999) * (random.random(999) < share)).astype("u2")
        assert np.array_equal(decode_rvl(rvl(values), 999), values)
    with pytest.raises(ValueError, match="RVL"):
        decode_rvl(rvl(values)[:400], 999)


def test_raw_encodings():
    bag, rgb = BagWriter(Path("unused.bag")), np.full((8, 8, 3), (200, 100, 30), "u1")
    mosaic = np.tile(np.uint8([[100, 200], [30, 100]]), (4, 4))
    padded = np.pad(rgb.reshape(8, -1), ((0, 0), (0, 5)))
    for message in (
        bag.image(rgb[..., ::-1], "bgr8"),
        bag.image(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), "bgra8"),
        bag.image(padded, "rgb8", width=8),
        bag.image(mosaic, "bayer_grbg8"),
        bag.image(np.tile(np.uint8([[121, 82], [121, 177]]), (8, 4, 1)), "YUYV"),
        bag.compressed(cv2.imencode(".png", rgb)[1].tobytes(), "rgb8; png compressed rgb8"),
    ):
        assert np.abs(images.decode(message).astype(int) - rgb).max() <= 3
    assert np.array_equal(images.decode(bag.image(depth(0).astype(">u2"), "16UC1")), depth(0))


@pytest.mark.parametrize("tf", ["/tf", None])
def test_the_transform_is_found_or_missed_aloud(tf):
    result = extract(write_bag(Path("a.bag"), tf=tf), "out")
    assert (overlap("out", range(6)) > 0.85) == bool(tf)
    assert any("no transform" in note for note in result["notes"]) != bool(tf)


def test_aligned_depth_is_preferred_and_kept_as_it_is():
    with BagWriter(Path("a.bag")) as bag:
        bag.calibration()
        for n in range(2):
            bag.colour(n)
            bag.colour(n, jpeg=True)
            bag.depth(n)
            metres = np.where(box_mask(n), np.nan, 2.5).astype("f4")
            aligned = bag.image(metres, "32FC1", time_of(n), "camera_color_optical")
            bag.write("/camera/aligned_depth_to_color/image_raw", time_of(n), aligned)
            bag.write("/camera/infra1/image_rect_raw", time_of(n), bag.image(depth(n), "mono16"))
            bag.write("/camera/depth/colorized", time_of(n), bag.image(colour(n), "rgb8"))
    result = extract("a.bag", "out")
    assert result["topics"]["rgb"] == "/camera/color/image_raw"
    assert not result["registered"]
    assert np.array_equal(read("out", "depth")[1], np.where(box_mask(1), 0, 2500))


def test_several_cameras_are_listed(shell):
    with BagWriter(Path("a.bag")) as bag:
        for camera, n in (("front", 0), ("wrist", 5)):
            bag.calibration(camera)
            bag.colour(n, camera=camera)
            bag.depth(n, camera=camera)
    code, _, errors = shell("extract", "a.bag", out="out")
    assert code == 1
    assert "/front/color/image_raw (colour, 96x72), /wrist/color/image_raw" in errors
    assert (
        "Did you mean /wrist/color/image_raw"
        in shell("extract", "a.bag", rgb_topic="wrist/color")[2]
    )
    assert not Path("out").exists()
    code, text, _ = shell("extract", "a.bag", out="out", rgb_topic="/wrist/color/image_raw")
    assert (code, walls("out")) == (0, [5])
    assert "4 ms apart" in text
    assert overlap("out", [5]) > 0.85
    extract("a.bag", "front", depth_topic="/front/depth/image_rect_raw")
    assert np.array_equal(read("front", "images"), [colour(0)])


def test_another_camera_s_depth_is_not_taken():
    with BagWriter(Path("a.bag")) as bag:
        bag.calibration("front")
        bag.colour(0, camera="front")
        bag.depth(0, camera="front")
        bag.colour(0, camera="rear")
    with pytest.raises(RgbdetError, match="belongs to /front/color/image_raw"):
        extract("a.bag", "out", rgb_topic="/rear/color/image_raw")


def test_depth_without_calibration_needs_a_camera_file():
    with BagWriter(Path("a.bag")) as bag:
        bag.colour(0)
        bag.depth(0)
    with pytest.raises(RgbdetError, match="no camera_info"):
        extract("a.bag", "out")
    lens = {"width": 96, "height": 72, "cx": 47.5, "cy": 35.5}
    rig = {"color": lens | {"fx": 90, "fy": 90}, "depth": lens | {"fx": 60, "fy": 60}}
    rig["depth_to_color"] = {"rotation": np.eye(3).tolist(), "translation": [0.06, 0, 0]}
    Path("rig.json").write_text(json.dumps(rig))
    extract("a.bag", "out", camera="rig.json")
    assert overlap("out", [0]) > 0.85
    assert extract("a.bag", "colour", depth="none")["with_depth"] == 0


def test_lens_distortion_reaches_camera_json():
    with BagWriter(Path("a"), "db3") as bag:
        bag.write("/camera/color/camera_info", EPOCH, bag.info(90.0, distortion=(0.1, 0, 0, 0, 0)))
        bag.colour(0)
    assert "the recording has no depth" in extract("a", "out")["notes"]
    camera = open_dataset("out", all_cameras=True).frames[0].load().camera
    assert camera.distortion.coefficients == (0.1, 0, 0, 0, 0)


@pytest.mark.parametrize("per_image", [False, True])
def test_realsense_units_and_transform(per_image):
    sensor, streams = "/device_0/sensor_0", ("sensor_0/Depth_0", "sensor_1/Color_0")
    with BagWriter(Path("a.bag"), "bag-lz4") as bag:
        unit = bag.make("std_msgs/Float32", 0.001 if per_image else 0.0001)
        bag.write(f"{sensor}/option/Depth_Units/value", 1, unit)
        frames = bag.image(depth(0) * 10, "mono16", 5), bag.image(colour(0), "rgb8", 5)
        for stream, focal, x, image in zip(streams, (60.0, 90.0), (0.0, 0.06), frames, strict=True):
            trailer = struct.pack("<f", 0.0001 * (x == 0)) * per_image
            bag.write(f"/device_0/{stream}/info/camera_info", 1, bag.info(focal))
            bag.write(f"/device_0/{stream}/image/data", 5, image, trailer)
            bag.write(f"/device_0/{stream}/tf/0", 1, bag.transform((x, 0.0, 0.0)))
    assert extract("a.bag", "out")["depth_range_m"] == [0.8, 2.0]
    assert overlap("out", [0]) > 0.85


def test_the_real_realsense_bag(shared):
    result = extract(shared / "samples/realsense/single_depth_color_640x480.bag", "out")
    assert (result["format"], result["frames"]) == ("RealSense", 1)
    assert result["gap_ms"] == {"median": 102, "max": 102}
    sample = open_dataset("out").frames[0].load()
    assert (round(sample.camera.fx), sample.depth.size) == (613, (480, 640))
    assert agreements(sample.image, sample.depth)[0] > 0.1  # 0.07 without the transform.


def paired(stamps, depth_frames=range(20), **options):
    """stamps: of frame n's colour and depth."""
    with BagWriter(Path("a.bag")) as bag:
        bag.calibration()
        for n in depth_frames:  # Written first, so that the order in the file cannot help.
            bag.depth(n, stamps(n)[1])
        for n in range(20):
            bag.colour(n, stamps(n)[0])
    return extract("a.bag", "out", **options)


@pytest.mark.parametrize(
    "stamps",
    [
        lambda n: (0, 0),
        lambda n: (time_of(n), n * 100 * MS + 1),
        lambda n: (time_of(n if n < 12 else n - 500),) * 2,
    ],
    ids=["unset", "two clocks", "set back"],
)
def test_bad_clocks_still_pair(stamps):
    paired(stamps)
    assert walls("out") == list(range(20))


def test_stamps_pair_and_not_arrival():
    result = paired(lambda n: (time_of(n), time_of(n + 3) + 10 * MS))
    assert walls("out") == list(range(17))
    assert np.array_equal(read("out", "images")[0], colour(3))
    assert "3 images have no depth of their own time" in result["notes"]


def test_images_in_a_gap_of_depth_are_left_out():
    kept = [*range(5), *range(12, 20)]
    result = paired(lambda n: (None, None), kept)
    assert walls("out") == kept
    assert (result["frames"], result["recorded"]) == (13, 20)
    with pytest.raises(RgbdetError, match="within 2 ms"):
        extract("a.bag", "none", max_gap=2)


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "mcap", "db3"])
def test_a_file_cut_short_gives_the_frames_that_it_has(kind):
    path = write_bag(named(kind), kind, range(40))
    if path.is_dir():
        (path / "metadata.yaml").unlink()
    file = path if path.is_file() else next(path.iterdir())
    whole, counts = file.read_bytes(), []
    for cut in (0.5, 0.6, 0.7):
        file.write_bytes(whole[: int(cut * len(whole))] + bytes(500) * (kind == "mcap"))
        result = extract(path, f"out{cut}")
        assert result["truncated"]
        assert any("cut short" in note for note in result["notes"])
        assert walls(f"out{cut}") == list(range(result["frames"]))
        counts.append(result["frames"])
    assert 10 < counts[0] < counts[1] < counts[2] < 40


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "mcap", "mcap-storage", "db3"])
def test_damage_anywhere_gives_frames_or_one_message(kind):
    path = write_bag(named(kind), kind, range(3), jpeg=True, form="16UC1; compressedDepth png")
    file = path if path.is_file() else next(path.glob("a*"))
    whole, random, outcomes = file.read_bytes(), np.random.default_rng(0), set()
    for attempt, at in enumerate(np.linspace(0, len(whole), 24).astype(int)):
        noise = random.bytes(40) + whole[at + 40 :] if attempt % 2 else b""
        file.write_bytes(whole[:at] + noise)
        try:
            outcomes.add(extract(path, f"out{attempt}")["frames"])
        except RgbdetError:
            outcomes.add(0)
    assert {0, 3} <= outcomes


def test_a_bag_in_several_files():
    Path("a").mkdir()
    for part in range(11):
        write_bag(Path(f"part{part}"), "mcap", [part], tf=None if part else "/tf_static")
        shutil.move(next(Path(f"part{part}").glob("*.mcap")), f"a/a_{part}.mcap")
    extract("a", "out")
    assert walls("out") == list(range(11))
    assert overlap("out", range(11)) > 0.85


def test_memory_does_not_grow_with_the_recording():
    peaks = []
    for count in (60, 360):
        path = write_bag(Path(f"{count}.bag"), "bag-lz4", range(count))
        tracemalloc.start()
        with open_recording(path, DepthOptions(), RecordingOptions()) as recording:
            assert sum(frame.depth is not None for frame in recording.frames()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 200_000


def test_recordings_share_a_folder_and_keep_their_cameras():
    first = extract(write_bag(Path("test_depth.bag"), frames=range(3)), "data")
    second = extract(write_bag(Path("b.bag"), frames=range(7, 9), focal=80.0), "data")
    extract(write_bag(Path("c.bag"), frames=[11], focal=70.0), "data/more")
    dataset = open_dataset("data")
    assert list(dataset.problems) == []
    focals = {recording_of(f.name): f.load().camera.fx for f in dataset.frames}
    assert (focals[first["recording"]], focals[second["recording"]]) == (90, 80)
    assert sorted(focals.values()) == [70, 80, 90]
    assert sorted(round(f.load().depth.median * 1000) % 100 for f in dataset.frames) == [
        0,
        1,
        2,
        7,
        8,
        11,
    ]


@pytest.mark.parametrize(
    "name", ["{}.png", "images/9a1b2c3d-{}.png", "train/{}_png.rf.0a1b2c.jpg", "task_4/{}_1.PNG"]
)
def test_a_name_keeps_its_recording_through_an_export(name):
    assert recording_of(name.format("rec3fa9c2d1-000012")) == "rec3fa9c2d1"
    assert recording_of(name.format("record-000012")) is None


def test_nothing_is_overwritten():
    bag = write_bag(Path("a.bag"))
    assert extract(bag, "out") == extract(bag, "out")
    image = next(Path("out/images").iterdir())
    image.write_bytes(b"retouched")
    with pytest.raises(RgbdetError, match="would be overwritten"):
        extract(bag, "out")
    assert image.read_bytes() == b"retouched"
    with pytest.raises(RgbdetError, match="holds other work"):
        extract(bag, "out/images")


def test_frames_picks_one_sharp_frame_of_each_scene():
    random = np.random.default_rng(0)
    blocks = [random.integers(0, 256, (9, 12, 3), "u1") for _ in range(5)]
    scenes = [cv2.resize(own, (192, 144), interpolation=cv2.INTER_NEAREST) for own in blocks]
    video = [np.zeros_like(scenes[0])]
    for scene, length in zip(scenes, (30, 2, 3, 2, 8), strict=True):
        video += [cv2.blur(scene, (21, 1)), *[scene] * length, cv2.blur(scene, (7, 7))]
    with BagWriter(Path("a.bag")) as bag:
        for n, image in enumerate(video):
            noisy = (image + random.normal(0, 2, image.shape)).clip(0, 255).astype("u1")
            bag.write("/image", time_of(n), bag.image(noisy, "rgb8", time_of(n)))

    def shown(*folders):
        found = [image.astype(int) for folder in folders for image in read(folder, "images")]
        return sorted(n for f in found for n, s in enumerate(scenes) if np.abs(f - s).max() < 15)

    assert extract("a.bag", "five", frames=5)["frames"] == 5
    assert shown("five") == [0, 1, 2, 3, 4]
    extract("a.bag", "data/first", frames=2)
    extract("a.bag", "data/second", frames=3, exclude="data")
    assert shown("data/first", "data/second") == [0, 1, 2, 3, 4]
    assert extract("a.bag", "all", frames=999)["frames"] == len(video)


def test_what_is_no_recording(shell):
    assert "not one recording" in shell("extract", ".")[2]
    Path("a.bag").write_text("some text")
    assert "neither a ROS 1 bag" in shell("extract", "a.bag")[2]
    assert "no such file" in shell("extract", "b.bag")[2]


def test_extract_does_not_import_pytorch():
    script = (
        "import sys; from rgbdet.cli.main import main;"
        "sys.exit(main(['extract', 'a.bag', '--frames', '2']) or 'torch' in sys.modules)"
    )
    write_bag(Path("a.bag"))
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(read("runs/extract-a", "images")) == 2


def test_one_recording_never_gets_the_depth_of_another():
    first = extract(write_bag(Path("a.bag"), frames=range(4)), "data")
    extract(write_bag(Path("b.bag"), frames=range(7, 11)), "data", depth="none")
    for image in Path("data/images").glob(f"{first['recording']}*"):
        image.unlink()
    assert [frame.depth for frame in open_dataset("data").frames] == [None] * 4


def test_a_folder_stands_for_its_only_bag(tmp_path):
    (folder := tmp_path / "bags").mkdir()
    write_bag(folder / "a.bag", frames=range(2))
    assert extract(folder, "one")["frames"] == 2
    write_bag(folder / "b.bag", frames=range(2))
    with pytest.raises(RgbdetError, match=r"2 bags.*a\.bag"):
        extract(folder, "two")
