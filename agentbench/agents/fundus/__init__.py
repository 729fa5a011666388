"""The nodes of `fundus_agent`, which picks tools by the question."""
