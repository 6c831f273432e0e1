"""Feature maps of images."""

from partsmodel.features.gradients import hog

__all__ = ["hog"]
