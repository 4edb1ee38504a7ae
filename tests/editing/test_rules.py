"""Each editor against a reference implementation, on data with many ties."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastlvq
from tests.catalogue import create_seeded
from tests.data import as_column, make_blobs
from tests.oracles import neighbors as reference
from tests.strategies import tie_prone_datasets


def select_rows(name, X, y, **parameters):
    """Return the indices of the rows that the published algorithm keeps."""
    protect = "minority" if name in ("NeighborhoodCleaning", "OneSidedSelection") else ()
    published = {"min_class_size": 0, "protect": protect, "scaling": None}
    return getattr(fastlvq, name)(**published | parameters).fit(X, y).sample_indices_


def draw_seed_rows(y, seed):
    rng = np.random.default_rng(seed)
    return np.concatenate(
        [rng.choice(np.flatnonzero(y == k), 1, replace=False) for k in np.unique(y)]
    )


@given(tie_prone_datasets(), st.integers(1, 5))
def test_wilson_editing_variants_match_reference(data, k):
    X, y = data
    neighbors = reference.find_nearest(reference.compute_distances_to_others(X), k)
    is_other_class, is_correct = y[neighbors] != y[:, None], reference.edit_wilson(X, y, k)
    is_always_correct = np.all([reference.edit_wilson(X, y, i + 1) for i in range(k)], axis=0)
    for name, parameters, expected in [
        ("WilsonEditing", {}, np.flatnonzero(is_correct)),
        ("WilsonEditing", {"vote": "unanimous"}, np.flatnonzero(~is_other_class.any(axis=1))),
        (
            "WilsonEditing",
            {"rule": "thesis"},
            np.setdiff1d(range(len(y)), neighbors[is_other_class]),
        ),
        ("RepeatedEditing", {}, reference.edit_wilson_repeatedly(X, y, k)),
        ("AllKNN", {}, np.flatnonzero(is_always_correct)),
    ]:
        assert_array_equal(select_rows(name, X, y, n_neighbors=k, **parameters), expected)

    minority = y == np.bincount(y).argmin()
    is_correct[neighbors[minority & ~is_correct]] = False
    assert_array_equal(
        select_rows("NeighborhoodCleaning", X, y, n_neighbors=k),
        np.flatnonzero(is_correct | minority),
    )


@given(tie_prone_datasets())
def test_tomek_links_match_reference(data):
    X, y = data
    links, sizes = reference.find_tomek_links(X, y), np.bincount(y)[y]
    editor = fastlvq.TomekLinks(min_class_size=0, protect=(), scaling=None).fit(X, y)
    assert_array_equal(editor.sample_indices_, np.flatnonzero(~links.any(axis=1)))
    assert links[tuple(editor.pairs_.T)].all()
    assert_array_equal(np.unique(editor.pairs_), np.flatnonzero(links.any(axis=1)))
    is_majority_end = (links & (sizes[:, None] >= sizes)).any(axis=1)
    assert_array_equal(
        select_rows("TomekLinks", X, y, drop="majority"), np.flatnonzero(~is_majority_end)
    )


@given(tie_prone_datasets(), st.integers(1, 3), st.sampled_from([3, 4, 4, 9]))
def test_partition_editing_and_multiedit_match_reference(data, k, n_blocks):
    X, y = data
    assume(len(y) >= k * n_blocks)
    rng, passes = np.random.default_rng(5), [np.arange(len(y))]
    while len(passes[-1]) >= k * n_blocks and (
        len(passes) < 6 or len(passes[-6]) > len(passes[-1])
    ):
        blocks = rng.permutation(len(passes[-1])) % n_blocks
        passes.append(
            reference.run_partition_pass(
                reference.compute_distances(X, X), y, passes[-1], k, n_blocks, blocks
            )
        )
    parameters = {"n_neighbors": k, "n_blocks": n_blocks, "random_state": 5, "min_class_size": 0}
    assert_array_equal(select_rows("PartitionEditing", X, y, **parameters), passes[1])
    editor = fastlvq.Multiedit(**parameters, protect=(), scaling=None).fit(X, y)
    assert_array_equal(editor.sample_indices_, passes[-1])
    assert_array_equal(editor.removed_per_pass_, -np.diff([len(rows) for rows in passes]))


@given(tie_prone_datasets(max_rows=200))
def test_hart_and_reduced_nn_match_reference(data):
    X, y = data
    store = reference.condense_hart(X, y, draw_seed_rows(y, 3))
    assert_array_equal(select_rows("HartCondensing", X, y, random_state=3), store)
    assert_array_equal(
        select_rows("ReducedNN", X, y, random_state=3, min_class_size=1),
        reference.reduce_gates(X, y, store),
    )


@pytest.mark.parametrize("rounded", [False, True])
def test_hart_matches_reference_across_row_ranges(rounded):
    X, y = make_blobs(3500, deviation=1.5)
    X = X.round() if rounded else X
    assert_array_equal(
        select_rows("HartCondensing", X, y, random_state=0),
        reference.condense_hart(X, y, draw_seed_rows(y, 0)),
    )


@pytest.mark.slow
def test_hart_matches_reference_when_row_ranges_share_an_index():
    X, y = make_blobs(6000, 2, deviation=20, dtype=np.float32)
    assert_array_equal(
        select_rows("HartCondensing", X, y, random_state=0),
        reference.condense_hart(X, y, draw_seed_rows(y, 0)),
    )


@pytest.mark.parametrize("name", ["HartCondensing", "ReducedNN", "FastCondensing"])
@pytest.mark.parametrize("seed", range(5))
def test_condensed_set_classifies_all_training_rows_correctly(name, seed):
    X, y = make_blobs(500, deviation=2, seed=seed)
    store = create_seeded(getattr(fastlvq, name)).fit(X, y).sample_indices_
    assert_array_equal(y[store][reference.compute_distances(X, X[store]).argmin(axis=1)], y)


def test_duplicates_with_conflicting_labels_do_not_grow_the_store():
    assert len(select_rows("HartCondensing", np.zeros((5000, 2)), np.arange(5000) % 2)) == 2


def test_one_sided_selection_keeps_minority_and_boundary_rows():
    X, y = as_column([0, 1, 2, 3, 4, 4.9, 5, 6]), np.array([0] * 6 + [1] * 2)
    for seed in range(8):
        initial = np.array([draw_seed_rows(y, seed)[0], 6, 7])
        store = np.union1d(
            initial,
            np.flatnonzero(y[initial][reference.compute_distances(X, X[initial]).argmin(1)] != y),
        )
        linked = reference.find_tomek_links(X[store], y[store]).any(axis=1) & (y[store] == 0)
        assert_array_equal(
            select_rows("OneSidedSelection", X, y, random_state=seed), store[~linked]
        )


def test_duplicates_with_conflicting_labels_are_linked_and_removed():
    X, y = as_column([0, 0, 5, 5.1, 9, 9.1, 9.3]), [0, 1, 0, 0, 1, 1, 1]
    assert_array_equal(fastlvq.TomekLinks().fit(X, y).pairs_, [[0, 1]])
    assert_array_equal(select_rows("WilsonEditing", X, y, n_neighbors=1), [2, 3, 4, 5, 6])


def test_drop_and_protect_select_the_removed_end_of_a_link():
    X, y = as_column([0, 1, 1.1, 5, 6]), [0, 0, 1, 0, 0]
    assert_array_equal(fastlvq.TomekLinks().fit(X, y).pairs_, [[1, 2]])
    assert_array_equal(select_rows("TomekLinks", X, y), [0, 3, 4])
    assert_array_equal(select_rows("TomekLinks", X, y, drop="majority"), [0, 2, 3, 4])
    assert_array_equal(select_rows("TomekLinks", X, y, protect=[0]), [0, 1, 3, 4])


def test_two_of_three_neighbours_are_a_majority_but_not_unanimous():
    X, y = as_column([0, 1, 2, 3, 50, 51, 52, 53]), [0, 0, 0, 1, 1, 1, 1, 1]
    assert 0 in select_rows("WilsonEditing", X, y, vote="majority")
    assert 0 not in select_rows("WilsonEditing", X, y, vote="unanimous")


@pytest.mark.parametrize(("threshold", "n_removed"), [(0.5, 3), (4, 3), (4.1, 0)])
def test_cleaning_compares_class_sizes_with_the_minority(threshold, n_removed):
    X = as_column([*range(9), 110.4, *range(100, 140), *range(200, 245)])
    editor = fastlvq.NeighborhoodCleaning(threshold=threshold).fit(
        X, [0] * 10 + [1] * 40 + [2] * 45
    )
    assert editor.removed_per_class_ == {0: 0, 1: n_removed, 2: 0}


@given(tie_prone_datasets(max_rows=200))
def test_fast_condensing_matches_reference(data):
    assert_array_equal(select_rows("FastCondensing", *data), reference.condense_fcnn(*data))


def test_fast_condensing_does_not_depend_on_the_order_of_the_rows():
    X, y = make_blobs(2000, deviation=2)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = order[select_rows("FastCondensing", X[order], y[order])]
    assert_array_equal(np.sort(shuffled), select_rows("FastCondensing", X, y))


@given(tie_prone_datasets(max_rows=40), st.integers(1, 4))
def test_drop3_matches_reference(data, k):
    assert_array_equal(select_rows("DROP3", *data, n_neighbors=k), reference.reduce_drop3(*data, k))


@pytest.mark.parametrize("rounded", [False, True])
def test_drop3_matches_reference_when_neighbour_lists_are_exhausted(rounded):
    X, y = make_blobs(220, 2, 2, deviation=0.7, dtype=np.float32)
    X = X.round() if rounded else X
    assert_array_equal(select_rows("DROP3", X, y), reference.reduce_drop3(X, y, 3))


def test_drop3_matches_reference_on_many_duplicates():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (200, 2)).astype(float)
    y = (X.sum(axis=1) + rng.normal(0, 0.7, 200) > 3).astype(int)
    assert_array_equal(select_rows("DROP3", X, y), reference.reduce_drop3(X, y, 3))
