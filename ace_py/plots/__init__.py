"""Plots. Each function takes matplotlib axes, or makes them, and returns them."""
