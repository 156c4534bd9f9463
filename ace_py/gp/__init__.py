"""Gaussian processes: kernels, likelihoods, posteriors and the optimiser."""
