"""Tree-structured parts-based models."""
