"""The command line: help, output, and one line for each mistake."""

import shutil

import pytest
from runs import ROOT

from cobaya_shrinkage.commands.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "yaml" / "demo_hartlap.yaml", "run.yaml")
    (tmp_path / "broken.yaml").write_text("likelihood:\n  a: [")
    (tmp_path / "empty.yaml").write_text("")
    (tmp_path / "other.yaml").write_text("likelihood:\n  a: 'lambda x: x'\nparams:\n  x: 1")
    (tmp_path / "wrong.yaml").write_text("likelihood:\n  cobaya_shrinkage.Demo: {estimator: best}")
    (tmp_path / "unknown.yaml").write_text("likelihood:\n  cobaya_shrinkage.Boss1:")
    return tmp_path


@pytest.mark.parametrize("name", ["compare", "check", "fit", "export"])
def test_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert "RUN.yaml" in capsys.readouterr().out


def test_export_prints_what_was_chosen(capsys):
    assert main(["export", "run.yaml", "-o", "c.txt", "--matrix", "covariance"]) == 0
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("Estimator: sample", "Hartlap factor 0.", "Wrote c.txt")
    )


def test_fit_prints_its_findings_and_never_overwrites_a_plot(folder, capsys):
    assert [main(["fit", "run.yaml"]), main(["fit", "run.yaml"])] == [0, 0]
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("b = ", "T² = ", "H² = ", "χ² = ", "How many mocks"))
    assert {path.name for path in folder.glob("*.png")} == {"run.fit.png", "run.fit.2.png"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit absent.yaml", "no file absent.yaml"),
        ("fit broken.yaml", "broken.yaml"),
        ("fit empty.yaml", "no `likelihood:` block"),
        ("fit other.yaml", "no cobaya_shrinkage likelihood"),
        ("fit unknown.yaml", "Boss1"),
        ("fit run.yaml -j 0", "`jobs`"),
        ("fit run.yaml -o plot.doc", "must end in"),
        ("export wrong.yaml -o out.npz", "Choose from"),
        ("export run.yaml -o empty.yaml", "exists"),
        ("export run.yaml -o .", "is a folder"),
        ("export run.yaml -o run.yaml --force", "never changed"),
        ("export run.yaml -o out.h5", "SACC, twopoint or lsstypes file"),
        ("check run.yaml -o out --truth f", "NAME=VALUE"),
        ("compare run.yaml -o out --n-mocks 2", "4 or more"),
        ("compare run.yaml -o out --n-mocks 99999", "more than the"),
        ("compare run.yaml -o out --estimators nercom", "Did you mean"),
        ("compare run.yaml -o run.yaml", "Cannot make the folder"),
    ],
)
def test_bad_input_gives_one_line(arguments, cause, capsys):
    assert main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    (line,) = printed.err.splitlines()
    assert cause in line


def test_ctrl_c_exits_quietly(monkeypatch, capsys):
    def interrupted(**options):
        raise KeyboardInterrupt

    monkeypatch.setattr("cobaya_shrinkage.compare", interrupted)
    try:
        status = main(["compare", "run.yaml", "-o", "out"])
    except KeyboardInterrupt:
        pytest.fail("The interrupt would end in a traceback.")
    assert (status, *capsys.readouterr()) == (130, "", "")
