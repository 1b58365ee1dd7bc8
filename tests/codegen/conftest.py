import pytest
from support.kernels import DEVICES, Draft


@pytest.fixture(params=DEVICES)
def any_device(request, device):
    return device.masked(**DEVICES[request.param])


@pytest.fixture
def draft():
    return Draft()
