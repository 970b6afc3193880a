"""The index of scenes, and the ground that they cover."""
