"""The `azure:` back end: a deployment on Azure OpenAI, through the openai SDK."""
