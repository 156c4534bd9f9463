"""Runs R beside Python and compares them. See docs/validation.md."""
