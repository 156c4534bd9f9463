"""Runs a plug-in through the invariants that the built-in acquisitions, kernels and models obey."""
