"""Whether predictions err differently for a group of places."""
