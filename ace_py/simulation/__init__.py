"""Simulated studies, on the same loop as live ones."""
