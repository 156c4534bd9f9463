"""Kernels, fitting, posteriors, estimands and acquisitions, on NumPy and SciPy alone."""
