"""Probes: from vectors and labels to a score."""
