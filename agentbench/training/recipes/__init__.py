"""One recipe for each thing that `agentbench train` makes."""
