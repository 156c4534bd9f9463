"""The model of paired runs, in which a unit of a finite pool may be run under every arm."""
