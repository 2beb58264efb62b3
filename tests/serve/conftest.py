import pytest
from brokers import Broker
from browsers import other_origin, page  # noqa: F401


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.kill()
