"""Exact k nearest neighbours, for one tile of queries at a time.

The queries of a tile traverse the k-d tree together, and each leaf that any of them needs is
scanned for all. Nearby queries need the same leaves, so pruning and SIMD both take effect.
Neighbours are ordered by (exact distance, id), independently of the tree.
"""

from fastlvq.kernels.neighbors.distance import (
    add_rounding_margin,
    compute_box_distance,
    compute_exact_distance,
    compute_fused_distance,
)
from fastlvq.kernels.neighbors.kd_tree_build import CHILD, START, STOP, KDTreeArrays
from fastlvq.kernels.neighbors.top_k import (
    QUERIES,
    RADIUS,
    clear_lists,
    finalize_lists,
    push_candidate,
)
from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    get_panel_row,
    load_panel,
    minimum,
    pack_mask,
    reduce_min,
    store_panel,
)
from fastlvq.kernels.simd.tiles import GROUP_SIZE, fill_tile, make_index_group

# Up to this many coordinates, the fused distance saves less than exact reranking costs. An
# estimate; the benchmark table `all_rows_knn` has data sets on both sides of it.
_MAX_EXACT_ONLY_COORDINATES = 8


@inline
def _reduce_min_rows(panel: Panel) -> Panel:
    return minimum(
        minimum(get_panel_row(panel, 0), get_panel_row(panel, 1)), get_panel_row(panel, 2)
    )


@inline
def scan_rows(
    workspace: Array,
    rows: Array,
    row_ids: Array,
    start: int,
    stop: int,
    ranked: Array,
    distances: Array,
    ids: Array,
) -> None:
    """Push ``rows[start:stop]`` as candidates into the `top_k` lists of a tile of queries."""
    skips_fused_distance = True
    for first_row in range(start, stop, GROUP_SIZE):
        group = make_index_group(first_row, stop)
        if not skips_fused_distance:
            min_distances = _reduce_min_rows(
                compute_fused_distance(workspace, QUERIES, rows, group, None)
            )
            if not pack_mask(
                min_distances <= add_rounding_margin(load_panel(workspace, RADIUS, 0), rows)
            ):
                continue
        panel = compute_exact_distance(workspace, QUERIES, rows, group, None)
        skips_fused_distance = rows.shape[1] <= _MAX_EXACT_ONLY_COORDINATES
        if pack_mask(_reduce_min_rows(panel) <= load_panel(workspace, RADIUS, 0)):
            skips_fused_distance = True  # the rows after a candidate tend to be candidates too
            for member in range(GROUP_SIZE):
                if first_row + member < stop:
                    push_candidate(
                        workspace,
                        ranked,
                        distances,
                        ids,
                        get_panel_row(panel, member),
                        row_ids[first_row + member],
                    )


@kernel
def find_neighbors(
    tree: KDTreeArrays,
    X: Array,
    queries: Array,
    query_leaves: Array,
    workspace: Array,
    ranked: Array,
    stack: Array,
    bounds: Array,
    distances: Array,
    ids: Array,
) -> int:
    """Find the k nearest rows of `tree` for each of ``X[queries]``.

    Parameters
    ----------
    tree
        It must hold at least k rows.
    X, queries, query_leaves
        The rows, the indices of the queries, and the leaf of each query. Queries with the same leaf
        must be adjacent.
    workspace, ranked
        Workspace for `top_k`: tiles of shapes (3, coordinates, lanes) and (2, k or 0, lanes).
    stack, bounds
        Workspace: s integers and tiles of shape (s, 1, lanes), where s is the depth of the tree
        plus 2 plus the number of lanes.
    distances, ids
        The outputs, of shape (len(queries), k), nearest first.

    Returns
    -------
    int
        The number of rows scanned, summed over the tiles of queries.
    """
    rows, row_ids, nodes, _, lower, upper = tree
    lanes, n_scanned = workspace.shape[2], 0
    for start in range(0, len(queries), lanes):
        stop = minimum(start + lanes, len(queries))
        lists = ranked, distances[start:stop], ids[start:stop]
        clear_lists(workspace, *lists)
        fill_tile(workspace, X, start, queries)

        # Push the root and then the queries' leaves. Those are scanned first, so that every lane
        # starts the traversal with a small radius.
        stack[0], stack_size = 0, 1
        for query in range(start, stop):
            if query == start or query_leaves[query] != query_leaves[query - 1]:
                stack[stack_size] = query_leaves[query]
                stack_size += 1
        n_query_leaves = stack_size - 1
        while stack_size > 0:
            stack_size -= 1
            node, n_query_leaves = stack[stack_size], n_query_leaves - 1
            # `n_query_leaves` counts down: it is at least 0 at a query leaf, -1 at the root, and
            # below -1 at the root's descendants. Only those have an entry in `bounds`.
            if n_query_leaves < -1 and not pack_mask(
                load_panel(bounds, stack_size, 0) <= load_panel(workspace, RADIUS, 0)
            ):
                continue
            child = nodes[node, CHILD]
            if child:
                panel = compute_box_distance(workspace, QUERIES, lower, upper, (child, child + 1))
                is_left_nearer = reduce_min(get_panel_row(panel, 0)) <= reduce_min(
                    get_panel_row(panel, 1)
                )
                # The nearer child goes on top of the stack, so that it is visited first.
                left_slot, right_slot = stack_size + is_left_nearer, stack_size + 1 - is_left_nearer
                stack[left_slot], stack[right_slot] = child, child + 1
                store_panel(bounds, (left_slot, right_slot), 0, panel)
                stack_size += 2
                continue
            is_scanned = False  # the traversal from the root revisits the query leaves
            for query in range(start, stop if n_query_leaves < 0 else start):
                is_scanned |= query_leaves[query] == node
            if not is_scanned:
                scan_rows(workspace, rows, row_ids, nodes[node, START], nodes[node, STOP], *lists)
                n_scanned += nodes[node, STOP] - nodes[node, START]
        finalize_lists(*lists)
    return n_scanned


@kernel
def drop_self_matches(
    self_ids: Array, sources: Array, ids: Array, values: Array, result: Array
) -> None:
    """Copy ``values[sources]`` into `result`, dropping one column of each row.

    That is the column where ``ids[sources]`` equals the row's entry in `self_ids`, or else the
    last.
    """
    for row in range(len(result)):
        source, n_skipped = sources[row], 0
        for slot in range(result.shape[1]):
            n_skipped |= ids[source, slot] == self_ids[row]
            result[row, slot] = values[source, slot + n_skipped]
