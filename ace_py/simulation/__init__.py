"""Simulated studies, on the same engine as live ones."""
