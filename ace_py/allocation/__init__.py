"""Whom to enrol next, and under which arm."""
