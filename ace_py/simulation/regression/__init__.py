"""Whether a change of method made anything worse: suites, baselines, and paired comparisons."""
