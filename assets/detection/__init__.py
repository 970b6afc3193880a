"""Detectors, and the objects that they find."""
