import pytest
from opentelemetry.sdk.trace import TracerProvider

import flywheel
from tests.sdk.sink import Sink


@pytest.fixture
def sink():
    server = Sink()
    yield server
    server.answering.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def provider():
    return TracerProvider(shutdown_on_exit=False)


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("application")


@pytest.fixture
def start(provider, sink, monkeypatch):
    """Instruments the test's provider, sending to the test's sink."""
    monkeypatch.delenv("FLYWHEEL_TOKEN", raising=False)
    started = []

    def start(tracer_provider=provider, **options):
        started.append(flywheel.instrument(tracer_provider, **{"endpoint": sink.url, **options}))
        return started[-1]

    yield start
    sink.answering.set()
    for instrumentation in started:
        instrumentation.shutdown()
