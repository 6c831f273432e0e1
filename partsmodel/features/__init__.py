"""Feature maps of images."""

from partsmodel.features.gradients import hog
from partsmodel.features.maps import Features, HogSkin
from partsmodel.features.pyramid import Pyramid
from partsmodel.features.skin import SkinModel, learn_skin

__all__ = ["Features", "HogSkin", "Pyramid", "SkinModel", "hog", "learn_skin"]
