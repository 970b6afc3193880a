"""Poverty prediction from features of the ground (Ayush et al., sections 5 and 6)."""
