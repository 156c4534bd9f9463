"""Models of the outcomes, each of which gives a prior."""
