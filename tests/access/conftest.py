import pytest

from tests.access.servers import ApiServer, Certificates, Issuer
from tests.support import need_program


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    need_program("openssl")
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def server(certificates):
    with ApiServer(certificates) as server:
        yield server


@pytest.fixture
def issuer(certificates):
    with Issuer(certificates) as issuer:
        yield issuer
