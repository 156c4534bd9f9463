"""From arm means to answers: scales, intervals, multiplicity, looks and tests."""
