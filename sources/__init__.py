"""The study file, and readers that turn users' files into checked frames and pixel windows."""
