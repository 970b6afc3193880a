"""Running a network as fast as this machine can, without changing what it counts."""
