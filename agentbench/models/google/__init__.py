"""The `google:` back end: the Gemini Developer API, through its makers' SDK."""
