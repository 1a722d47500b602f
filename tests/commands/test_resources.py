"""Files are written whole and through links, and a lack of memory is a refusal."""

import os
import sys
from concurrent.futures import BrokenExecutor

import numpy as np
import pytest
from runs import command

from cobaya_shrinkage import Estimate, estimate
from cobaya_shrinkage.commands.cli import main
from cobaya_shrinkage.support import memory
from cobaya_shrinkage.support.files import write_whole

MOCKS = np.random.default_rng(0).standard_normal((30, 4))
ESTIMATE = ["estimate", "mocks", "--estimator", "sample", "--force", "-o"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mocks").mkdir()
    for number, mock in enumerate(MOCKS):
        np.savetxt(f"mocks/mock_{number}.txt", mock)
    return tmp_path


def test_force_writes_the_target_of_a_link_and_keeps_its_permissions(folder):
    target, link = folder / "shared" / "old", folder / "link.npz"
    target.parent.mkdir()
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to("shared/old")
    assert main([*ESTIMATE, "link.npz"]) == 0
    assert link.is_symlink()
    assert Estimate.load(link).covariance == pytest.approx(np.cov(MOCKS.T))
    assert ([*target.parent.iterdir()], target.stat().st_mode & 0o777) == ([target], 0o600)


def test_a_link_does_not_lead_a_write_onto_a_mock(folder, capsys):
    (folder / "link.txt").symlink_to("mocks/mock_3.txt")
    assert main([*ESTIMATE, "link.txt"]) == 1
    assert "never changed" in capsys.readouterr().err
    assert np.loadtxt("mocks/mock_3.txt") == pytest.approx(MOCKS[3])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_regular_file_is_replaced(folder):
    os.mkfifo("pipe.txt")
    (folder / "loop.txt").symlink_to("loop.txt")
    for name in ("pipe.txt", "loop.txt"):
        with pytest.raises(ValueError, match=f"Cannot write {name}"):
            estimate(MOCKS, "sample").save(name)
    assert (folder / "pipe.txt").is_fifo()


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(folder):
    def half(draft):
        draft.write_text("ne")
        raise OSError(28, "No space left on device")

    write_whole(folder / "out.txt", "old")
    with pytest.raises(ValueError, match="No space left"):
        write_whole(folder / "out.txt", half)
    assert {path.read_text() for path in folder.glob("out*")} == {"old"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_20000_bins_under_a_4_gb_cap_are_refused_in_one_line(folder):
    np.save("wide.npy", np.random.default_rng(0).standard_normal((8, 20_000)))
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2);"
        "from cobaya_shrinkage.commands.cli import main; sys.stderr = sys.stdout;"
        "print(main('estimate wide.npy -o out.npz --estimator qis'.split()))"
    )
    line, status = command(sys.executable, "-c", program, cwd=folder).splitlines()
    assert "not enough memory" in line
    assert "cut or rebin" in line
    assert status == "1"


@pytest.mark.parametrize("error", [MemoryError, BrokenExecutor])
def test_a_failed_allocation_or_a_killed_worker_gives_the_way_out(error, monkeypatch, capsys):
    def killed(**options):
        raise error

    monkeypatch.setattr("cobaya_shrinkage.compare", killed)
    assert main(["compare", "run.yaml", "-o", "out"]) == 1
    assert "--jobs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "file"), [("0::", "job/memory.max"), ("4:memory:", "memory/job/memory.limit_in_bytes")]
)
def test_a_jobs_cap_is_found_before_the_system_kills_it(line, file, folder, monkeypatch):
    files = {"proc/self/cgroup": f"{line}/job/step", f"sys/fs/cgroup/{file}": 2**30}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory._group_caps, "__defaults__", (folder,))
    memory.check_room(6000)
    with pytest.raises(ValueError, match=r"at least 1.1 GiB, and this job has 1 GiB.*cut or rebin"):
        memory.check_room(7000)
