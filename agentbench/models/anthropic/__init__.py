"""The `anthropic:` back end: Claude, through its makers' SDK."""
