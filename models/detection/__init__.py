"""Object detection (Ayush et al., section 4)."""
