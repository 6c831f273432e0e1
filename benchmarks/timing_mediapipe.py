"""Run by timing.py in MediaPipe's own environment, on an .npz file of RGB frames.

Prints the version, the seconds that Pose takes over them as still images, and how many it found.
"""

import sys
import time

import mediapipe
import numpy as np

frames = list(np.load(sys.argv[1]).values())
with mediapipe.solutions.pose.Pose(static_image_mode=True) as pose:
    pose.process(frames[0])
    start = time.perf_counter()
    found = sum(pose.process(frame).pose_landmarks is not None for frame in frames)
    print(mediapipe.__version__, time.perf_counter() - start, found)
