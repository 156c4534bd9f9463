"""Models, posteriors and linear algebra, on NumPy and SciPy alone."""
