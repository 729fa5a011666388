"""Measurements of the optic disc."""
