"""Auditing predictions for bias by matching (Kondmann and Zhu)."""
