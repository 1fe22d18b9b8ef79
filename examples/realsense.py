"""Print what a RealSense camera sees, and where. Usage: realsense.py RUN_OR_ONNX_FILE"""

import sys

import numpy as np
import pyrealsense2 as rs

import rgbdet


def main(path):
    model, pipeline, config = rgbdet.load(path), rs.pipeline(), rs.config()
    config.enable_stream(rs.stream.color, 640, 480, rs.format.rgb8, 30)
    config.enable_stream(rs.stream.depth, 640, 480, rs.format.z16, 30)
    unit = pipeline.start(config).get_device().first_depth_sensor().get_depth_scale()
    align = rs.align(rs.stream.color)  # Depth must show the colour camera's view.
    try:
        while True:
            frames = align.process(pipeline.wait_for_frames())
            colour, depth = frames.get_color_frame(), frames.get_depth_frame()
            if not (colour and depth):
                continue
            lens = colour.profile.as_video_stream_profile().intrinsics
            camera = rgbdet.Camera(lens.fx, lens.fy, lens.ppx, lens.ppy, (lens.height, lens.width))
            image, values = np.asanyarray(colour.get_data()), np.asanyarray(depth.get_data())
            for record in model.predict(image, values, camera=camera, depth_unit=unit).to_records():
                print(record["label"], record["score"], record["position_m"])
    finally:
        pipeline.stop()


if __name__ == "__main__":
    main(sys.argv[1])
