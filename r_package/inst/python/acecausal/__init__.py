"""The Python half of the R package: it reshapes what crosses between the languages, and computes nothing."""
