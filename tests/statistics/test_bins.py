"""The statistics' coordinates, cuts and labels."""

import numpy as np
import pytest

from cobaya_shrinkage import (
    AngularBins,
    AngularCorrelationBins,
    Bins,
    CorrelationBins,
    Estimate,
    JointBins,
    MultipoleBins,
    TriangleBins,
    estimate,
)

TRIANGLES = TriangleBins([[0.02, 0.02, 0.02], [0.01, 0.05, 0.05], [0.09, 0.05, 0.05]])
JOINT = JointBins({"pk": MultipoleBins([0.01, 0.05], [0, 2]), "bk": TRIANGLES, "bao": Bins([0])})


def test_a_cut_keeps_the_triangles_that_have_all_sides_inside():
    assert TRIANGLES.within(0.015, 0.06).tolist() == [True, False, False]
    assert JOINT.within(0.015, 0.06).tolist() == [False, True, True, False, False, False]


def test_a_joint_vector_can_be_taken_in_any_order():
    taken = JOINT.take(np.array([4, 1, 2]))
    assert [taken.label(i) for i in range(3)] == [JOINT.label(i) for i in (4, 1, 2)]
    assert taken.label(0) == "bk: B0 at k = (0.09, 0.05, 0.05)"
    assert list(taken.blocks) == ["pk", "bk"]
    assert JOINT.modelled.tolist() == [True] * 5 + [False]


def test_other_names_of_the_segments_leave_the_physics_alone():
    named = CorrelationBins([10, 10], [0, 2]).having(segment=["mono", "quad"])
    assert named.segment.tolist() == ["mono", "quad"]
    assert named.take(np.array([1])).ell.tolist() == [2]


@pytest.mark.parametrize("ending", [".npz", ".txt"])
def test_angular_correlations_are_stored_with_an_estimate(ending, tmp_path):
    alone = AngularCorrelationBins([5, 5, 9], ["xi_plus", "gamma_t", "w"], [1, 2, 2], [1, 1, 2])
    assert alone.label(1) == "gamma_t/2-1 at θ = 5"
    for bins in (alone, JointBins({"3x2": alone, "counts": Bins([1, 2])})):
        mocks = np.random.default_rng(0).normal(size=(20, len(bins)))
        estimate(mocks, "sample", bins=bins).save(tmp_path / f"fit{ending}")
        again = Estimate.load(tmp_path / f"fit{ending}").bins
        again = again.blocks["3x2"] if isinstance(bins, JointBins) else again
        assert isinstance(again, AngularCorrelationBins)
        for name in ("theta", "kind", "first", "second"):
            assert (
                getattr(again, name).astype(str).tolist()
                == getattr(alone, name).astype(str).tolist()
            )


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (TriangleBins, [[0.1, 0.1, 0.1]], r"shape \(d, 3\)"),
        (TriangleBins, [[[0.1, 0.1, 0.0]]], "above zero"),
        (CorrelationBins, [[10, 20], [0, 1]], "even multipoles"),
        (AngularBins, [[10, 20], ["a"], ["a", "b"]], "`first` must have one value a column"),
        (AngularBins, [[10], ["a"], ["a"], [0]], "no modes"),
        (AngularCorrelationBins, [[10], ["xip"], [1], [1]], "one of xi_plus, .* not 'xip'"),
        (JointBins, [[TRIANGLES]], "takes a mapping"),
        (JointBins, [{"all": JOINT}], "takes a mapping"),
    ],
)
def test_bad_coordinates_are_named(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(*arguments)
