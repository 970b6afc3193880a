"""Monitoring destruction through time (Mueller et al.)."""
