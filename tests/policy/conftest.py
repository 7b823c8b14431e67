import pytest

from tests.policy import own_code


@pytest.fixture
def seen():
    own_code.SEEN.clear()
    return own_code.SEEN
