"""Annotations, images and video."""

from partsmodel.datasets.images import ImageSource, image_size, list_images, load_image
from partsmodel.datasets.loading import check_images, load_poses
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.signers import render_backgrounds, render_signers
from partsmodel.datasets.skeleton import Skeleton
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
    "check_images",
    "image_size",
    "list_images",
    "load_image",
    "load_poses",
    "render_backgrounds",
    "render_signers",
    "results_writer",
    "save_annotations",
    "save_poses",
    "write_coco_results",
]
