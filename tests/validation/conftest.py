import os
from pathlib import Path

import pytest

from ace_py import AceError
from validation import session


@pytest.fixture(autouse=True)
def live_r(request):
    """Tests marked live_r skip without R, unless `make test-r` has promised that it is there."""
    if request.node.get_closest_marker("live_r"):
        try:
            session.r()
        except AceError as error:
            (pytest.fail if os.environ.get("ACE_REQUIRE_R") else pytest.skip)(f"{error} `make test-r` runs this test.")


@pytest.fixture
def checkout():
    if not os.environ.get("ACE_AUTHORS_DIR"):
        pytest.skip("Set ACE_AUTHORS_DIR to a checkout of github.com/difan1996/Causal-design to run their scripts.")
    return Path(os.environ["ACE_AUTHORS_DIR"])
