"""Fluid and macular oedema in an OCT scan."""
