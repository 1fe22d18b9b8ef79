"""Print what a RealSense camera sees: ids and boxes in 3D. Usage: realsense.py MODEL.onnx"""

import sys

import numpy as np
import pyrealsense2 as rs

import rgbdet


def camera_of(frame):
    lens = frame.profile.as_video_stream_profile().intrinsics
    fields = {name: getattr(lens, name) for name in ("width", "height", "fx", "fy", "ppx", "ppy")}
    return fields | {"model": str(lens.model), "coeffs": list(lens.coeffs)}


def main(path):
    model, tracker = rgbdet.load(path), rgbdet.Tracker()
    pipeline, config = rs.pipeline(), rs.config()
    config.enable_stream(rs.stream.color, 640, 480, rs.format.rgb8, 30)
    config.enable_stream(rs.stream.depth, 640, 480, rs.format.z16, 30)
    unit = pipeline.start(config).get_device().first_depth_sensor().get_depth_scale()
    align = rs.align(rs.stream.color)  # Depth must show the colour camera's view.
    try:
        while True:
            frames = align.process(pipeline.wait_for_frames())  # The pipeline keeps the newest.
            colour, depth = frames.get_color_frame(), frames.get_depth_frame()
            if not (colour and depth):
                continue
            # Copies, since the SDK wants its buffers back.
            image, values = np.array(colour.get_data()), np.array(depth.get_data())
            camera = camera_of(colour)
            found = model.predict(image, values, camera=camera, depth_unit=unit, track=tracker)
            for record in found.to_records():
                print(record["track_id"], record["label"], record["score"], record["box3d"])
    except KeyboardInterrupt:
        pass
    finally:
        pipeline.stop()


if __name__ == "__main__":
    main(sys.argv[1])
