import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests' matrices are small, and several tests run at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-data", action="store_true", help="fail, not skip, where real data are missing"
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache of parsed files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COBAYA_SHRINKAGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data(request):
    """Return a function from a folder's name (boss, mock_sets, formats) to its path."""
    root = Path(os.environ.get("COBAYA_SHRINKAGE_TEST_DATA", ROOT.parent / "shared" / "data"))

    def folder(name):
        if not (root / name).exists():
            stop = pytest.fail if request.config.getoption("--require-data") else pytest.skip
            stop(
                f"needs the real data folder '{name}': data/README.md says how to get it; "
                "set COBAYA_SHRINKAGE_TEST_DATA to the folder that holds it"
            )
        return (root / name).resolve()

    return folder


@pytest.fixture(scope="session")
def boss_folder(real_data):
    return real_data("boss")
