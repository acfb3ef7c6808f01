import shutil

import httpx
import pytest
from hypothesis import settings

from travel_mcp import folder
from wirelab.processes import background

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """FlightService and HotelService on the shipped data, shared by every test: book nothing here."""
    data_dir = tmp_path_factory.mktemp("shared-data")
    pair = [background.start_service(kind, data_dir, name=f"shared-{kind}") for kind in ("flights", "hotels")]
    yield pair
    for server in pair:
        server.stop()


@pytest.fixture(scope="session")
def flights(services):
    return services[0]


@pytest.fixture(scope="session")
def hotels(services):
    return services[1]


@pytest.fixture(scope="session")
def untouched_data(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("untouched") / "data"
    folder.prepare(data_dir)
    return data_dir


@pytest.fixture
def data_dir(tmp_path, untouched_data):
    """A data folder of this test's own, holding the shipped catalogue."""
    return shutil.copytree(untouched_data, tmp_path / "data")


@pytest.fixture
def serve(request):
    """serve("flights", data_dir, *options) starts a service that ends with the test."""
    started = []

    def start(kind, data_dir, *options):
        name = f"{request.node.name}-{len(started)}"
        started.append(background.start_service(kind, data_dir, name=name, options=options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture(scope="session")
def program():
    """program("nginx") is that program's path; without it, the test is skipped."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")
