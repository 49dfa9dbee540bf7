import pytest
from scripted_server import serve


@pytest.fixture
def server():
    with serve() as scripted:
        yield scripted
