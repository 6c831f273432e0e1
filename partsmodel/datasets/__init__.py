"""Annotations, images and video."""
