"""The experiments of Song, Mak and Wu (2023)."""
