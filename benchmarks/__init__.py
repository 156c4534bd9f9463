"""Speed and accuracy, measured beside peers. `python -m benchmarks speed|accuracy [NAME ...]` rewrites the docs."""
