"""The append-only journal that is the whole of a study, in memory or in one SQLite file."""
