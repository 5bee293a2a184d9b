import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

# Seeded and without deadlines, so that a result does not depend on the machine's load.
settings.register_profile("seeded", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="module")
def s3():
    from tests.support.s3 import running_s3

    with running_s3() as server:
        yield server
