import gzip
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from cobaya.model import get_model
from measurement.toy import archive, ps1d, save
from runs import command, info_of, only

from cobaya_shrinkage.datasets import boss, download
from cobaya_shrinkage.datasets.download import install

NAMES = boss.Release("NGC_z1")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A made-up release of six mocks, with the real one's names and shapes."""
    folder = tmp_path_factory.mktemp("release")
    edges, modes = np.linspace(0, 0.4, 401), np.ones(400)
    data, *mocks = np.random.default_rng(0).integers(0, 10**4, (7, 3, 400))
    save(folder, NAMES.data, ps1d(data, edges, modes))
    texts = [(f"ps1D_V6C_{n}_0.2.dat", ps1d(mock, edges, modes)) for n, mock in enumerate(mocks)]
    for half, name in enumerate(NAMES.mocks):
        archive(folder, name, dict(texts[half::2]))
    binned = np.zeros((6, 5, 40))
    binned[:, ::2] = np.reshape(mocks, (6, 3, 40, 10)).mean(axis=3)
    save(folder, NAMES.covariance, np.cov(binned.reshape(6, 200).T))
    shapes = {NAMES.wide_angle: (2000, 1200), NAMES.fine_window: (200, 2000)}
    for name, (rows, columns) in (shapes | {NAMES.coarse_window: (200, 200)}).items():
        save(folder, name, gzip.compress((b"1 " * columns + b"\n") * rows))
    return folder


@pytest.fixture
def server(release, monkeypatch):
    """A loopback server. `plan` gives, for a file's next requests, a fault or other content."""
    state = SimpleNamespace(folder=release, plan={}, requests=Counter())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/hub/")
            state.requests[name] += 1
            step = state.plan[name].pop(0) if state.plan.get(name) else None
            if step in (404, 503) or not (state.folder / name).exists():
                self.send_error(step or 404)
                return
            body = step if isinstance(step, bytes) else (state.folder / name).read_bytes()
            self.send_response(200)
            if step != "silently cut":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if step in ("cut", "silently cut") else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("COBAYA_SHRINKAGE_BOSS_URL", f"http://127.0.0.1:{http.server_port}/hub")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "time", SimpleNamespace(sleep=lambda _: None))
        yield state
        http.shutdown()


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def fetch(folder, **options):
    return " ".join(install("NGC_z1", folder, progress_bar=False, **options))


def test_broken_transfers_are_tried_again(server, release, tmp_path):
    server.plan = {
        NAMES.data: ["silently cut", b"<html>Please log in</html>"],
        NAMES.covariance: [503],
        NAMES.mocks[1]: ["cut", "silently cut"],
    }
    assert "reproduce" in fetch(tmp_path)
    assert contents(tmp_path) == contents(release)


def test_a_needed_file_that_keeps_breaking_leaves_nothing_half_written(server, tmp_path):
    server.plan = {NAMES.wide_angle: ["cut"] * 3}
    with pytest.raises(ValueError, match=f"{NAMES.wide_angle} failed 3 times"):
        fetch(tmp_path)
    assert list(contents(tmp_path)) == [NAMES.data]
    assert not boss.is_installed("NGC_z1", tmp_path)


def test_missing_extras_are_said_and_fetched_by_a_later_install(server, release, tmp_path):
    server.plan = {NAMES.fine_window: [404], NAMES.mocks[1]: ["cut"] * 3}
    notes = fetch(tmp_path)
    assert "No fine window" in notes
    assert "No mocks" in notes
    assert "covariance" in boss.preset("NGC_z1", tmp_path, {})[0]
    server.requests.clear()
    fetch(tmp_path)
    assert server.requests == {NAMES.fine_window: 1, NAMES.mocks[1]: 1}
    assert contents(tmp_path) == contents(release)


def test_mocks_that_do_not_reproduce_the_covariance_are_not_kept(server, tmp_path):
    other = {"ps1D_V6C_9_0.2.dat": ps1d(np.ones((3, 400)), np.linspace(0, 0.4, 401), np.ones(400))}
    server.plan = {NAMES.mocks[0]: [(tmp_path / archive(tmp_path, "a.tgz", other)).read_bytes()]}
    with pytest.raises(ValueError, match="do not reproduce the release's covariance"):
        fetch(tmp_path / "boss")
    assert not list(tmp_path.rglob("Patchy*"))


def test_only_damaged_files_are_fetched_again_unless_forced(server, release, tmp_path):
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    for name in (NAMES.data, NAMES.mocks[0]):
        save(tmp_path, name, (release / name).read_bytes()[:5000])
    fetch(tmp_path)
    assert server.requests == {NAMES.data: 1, NAMES.mocks[0]: 1}
    assert contents(tmp_path) == contents(release)
    fetch(tmp_path, force=True)
    assert server.requests.total() == 2 + 7


def test_cobaya_install_fetches_a_preset_that_then_runs(server, boss_folder, tmp_path):
    server.folder, server.plan = boss_folder, {NAMES.mocks[1]: ["cut"]}
    name = "cobaya_shrinkage.BossNgcZ1"
    arguments = ("cobaya-install", name, "-p", tmp_path, "--no-set-global", "--no-progress-bars")
    printed = command(*arguments, cwd=tmp_path)
    assert "No fine window" in printed
    assert "The mocks reproduce" in printed
    assert server.requests[NAMES.mocks[1]] == 2
    info = info_of("BossNgcZ1", model="kaiser", estimator="nercome", n_mocks=24)
    assert only(get_model(info, packages_path=str(tmp_path))).estimate.n_mocks == 24

    server.requests.clear()
    command(*arguments, cwd=tmp_path)
    assert server.requests == {NAMES.fine_window: 1}
