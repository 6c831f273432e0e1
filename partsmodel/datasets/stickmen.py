"""Reading Buffy Stickmen text files."""

from partsmodel.datasets.skeleton import Skeleton

STICKMEN_SKELETON = Skeleton(
    (
        *("head_top", "head_bottom", "torso_top", "torso_bottom"),
        *("right_shoulder", "right_elbow", "right_wrist"),
        *("left_shoulder", "left_elbow", "left_wrist"),
    ),
    ((2, 3), (0, 1), (4, 5), (5, 6), (7, 8), (8, 9), (1, 2), (2, 4), (2, 7)),
)
# The sticks in the files' order: torso, upper arms, forearms, head.
STICKS = ((2, 3), (4, 5), (7, 8), (5, 6), (8, 9), (0, 1))
