from hypothesis import settings

# Seeded, so that a failure repeats, and without deadlines, which would make these timed tests.
settings.register_profile("ace", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("ace")
