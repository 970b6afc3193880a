"""Running a network as fast as this machine can, without changing what it counts."""

# Below this, checking a fast back end takes longer than it could save, and there is too little ground to check it on.
MIN_TRIAL_PIXELS = 16e6
