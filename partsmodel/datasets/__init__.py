"""Annotations, images and video."""

from partsmodel.datasets.images import ImageSource, image_size, list_images, load_image
from partsmodel.datasets.loading import check_images, is_annotation_file, load_poses
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.signers import render_backgrounds, render_signers
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.datasets.smoothing import smooth_poses
from partsmodel.datasets.video import Video, VideoWriter, is_video
from partsmodel.datasets.writers import (
    ResultsWriter,
    results_writer,
    save_annotations,
    save_poses,
    write_coco_results,
)

__all__ = [
    "ImageSource",
    "Poses",
    "ResultsWriter",
    "Skeleton",
    "Video",
    "VideoWriter",
    "check_images",
    "image_size",
    "is_annotation_file",
    "is_video",
    "list_images",
    "load_image",
    "load_poses",
    "render_backgrounds",
    "render_signers",
    "results_writer",
    "save_annotations",
    "save_poses",
    "smooth_poses",
    "write_coco_results",
]
