"""The package version, which every stored decision records."""

__version__ = "0.3.0"
