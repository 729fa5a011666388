"""The nodes of the plain arms that a workflow is measured against."""
