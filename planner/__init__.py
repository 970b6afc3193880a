"""Fingerprints, staleness and running. Nothing here knows what a study is about."""
