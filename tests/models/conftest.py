import pytest

from tests.support.providers import KEY


@pytest.fixture
def imitate(monkeypatch):
    """Starts a provider's imitation, with a made-up key. Its `settings` reach it."""
    running = []

    def start(kind, options="", **settings):
        running.append(provider := kind())
        monkeypatch.setenv(kind.key_variable, KEY)
        provider.settings = {"name": kind.model + options, "base_url": provider.url, **settings}
        return provider

    yield start
    for provider in running:
        provider.stop()
