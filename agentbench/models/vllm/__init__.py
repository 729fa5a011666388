"""The `vllm:` back end: a vLLM server started for the run."""
