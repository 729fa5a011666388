"""Lesions and diseases in a colour photograph."""
