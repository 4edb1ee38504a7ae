"""Exact k nearest neighbours of high-dimensional rows, in three stages of increasing precision.

1. The sketches of all rows are scanned, to prune the rows beyond the query's search radius.
2. The codes of the others give lower and upper bounds on the distance. The radius is the k-th
   smallest upper bound so far, and rows that may lie within it become candidates.
3. Candidates that are within the final radius are reranked by the exact distance.

See `codes` for the bounds. They and the radius are roots of distances, times the quantizer's scale.
A row exactly at the radius is kept, so only the exact distance and the id break ties.
"""

import math
from typing import NamedTuple

from fastlvq.kernels.neighbors.codes import CODE_GROUP_SIZE, ERROR, NORM, STEP, Codes
from fastlvq.kernels.neighbors.distance import compute_exact_distance
from fastlvq.kernels.neighbors.float32_prefilter import LANES
from fastlvq.kernels.neighbors.top_k import is_nearer, replace_worst, sort_heap
from fastlvq.kernels.runtime.jit import Array, helper, inline, kernel
from fastlvq.kernels.simd.primitives import (
    Panel,
    add_byte_products,
    count_trailing_zeros,
    disable_unrolling,
    full_like,
    get_panel_row,
    load_panel,
    maximum,
    minimum,
    multiply_add,
    pack_mask,
    prefetch,
    reduce_sum,
    store_panel,
    to_float,
)
from fastlvq.kernels.simd.tiles import fill_tile

ROWS_PER_BLOCK = 2 * LANES  # a block stays in the L1 cache while all queries scan it
LOWER, UPPER = range(2)
# The cache lines of the next block that each group of queries prefetches. A large batch needs most
# of the block's codes and prefetches them all; a single query needs few, and wastes little.
_PREFETCH_LINES = 10


class QuantizedRows(NamedTuple):
    """The database of rows to search.

    Attributes
    ----------
    rows, scale
        The original rows, and the scale of their `Quantizer`.
    order : int32 ndarray
        The row at each index of the arrays below, padded to whole blocks of `ROWS_PER_BLOCK` rows.
    codes : Codes
    sketches, sketch_offsets, sketch_terms : tiles
        The members of the sketches' `Codes`, with one row per lane. Codes can serve as sketches.
    """

    rows: Array
    scale: float
    order: Array
    codes: Codes
    sketches: Array
    sketch_offsets: Array
    sketch_terms: Array


class QueryBatch(NamedTuple):
    """The queries ``X[indices]``, and their biased codes and sketches, padded to whole groups.

    `sketches` is a matrix of int32.
    """

    X: Array
    indices: Array
    codes: Codes
    sketches: Array
    sketch_terms: Array


class CandidateLists(NamedTuple):
    """The search state, with one row per query. The heaps initially hold infinite distances.

    Attributes
    ----------
    radii : float32 ndarray of shape (queries padded to whole groups, 1), initially infinite
    upper_bounds, upper_ids : heaps of the k smallest upper bounds
    counts, candidates, bounds
        The number of candidates, initially 0, their ids, and their `LOWER` and `UPPER` bounds.
    distances, ids : heaps of the k nearest rows that have been reranked
    """

    radii: Array
    upper_bounds: Array
    upper_ids: Array
    counts: Array
    candidates: Array
    bounds: Array
    distances: Array
    ids: Array


class QuantizedWorkspace(NamedTuple):
    """The workspace of `search_quantized`.

    Attributes
    ----------
    hits : an integer per padded query
        It has a bit for each row of the block, set if the sketch may be within the query's radius.
    pairs : `ROWS_PER_BLOCK` integers per query
        The (query, row) pairs of those bits; see `_collect_hit_pairs`.
    selected_ids : a buffer for one query's candidates
    tiles : two tiles with the width and dtype of the rows
    """

    hits: Array
    pairs: Array
    selected_ids: Array
    tiles: Array


@inline
def _compute_hit_mask(
    products: Panel, database: QuantizedRows, tile: int, batch: QueryBatch, radii: Array, query: int
) -> int:
    """Return a bit for each lane of `tile` whose sketch may be within the radius of `query`."""
    query_terms, row_terms, query_index = batch.sketch_terms, database.sketch_terms, (query,)
    cross_term = to_float(products) * load_panel(row_terms, tile, STEP)
    norms = load_panel(row_terms, tile, NORM) + load_panel(query_terms, query_index, NORM)
    squared_distance = multiply_add(
        cross_term, load_panel(query_terms, query_index, STEP) * -2, norms
    )
    limit = load_panel(row_terms, tile, ERROR) + (
        load_panel(radii, query_index, 0) + load_panel(query_terms, query_index, ERROR)
    )
    return pack_mask(squared_distance <= limit * limit)


@inline
def _scan_sketches(
    database: QuantizedRows, tile: int, batch: QueryBatch, start: int, radii: Array, hits: Array
) -> None:
    """Fill `hits` for the group of queries from `start` on, and the block from `tile` on."""
    group = start, start + 1, start + 2, start + 3, start + 4, start + 5
    sketches, queries = database.sketches, batch.sketches
    zero = full_like(load_panel(queries, group, 0), 0)
    left = zero + load_panel(database.sketch_offsets, tile, 0)
    right = zero + load_panel(database.sketch_offsets, tile + 1, 0)
    for j in range(sketches.shape[1]):
        disable_unrolling()
        words = load_panel(queries, group, j)
        left = add_byte_products(left, words, load_panel(sketches, tile, j))
        right = add_byte_products(right, words, load_panel(sketches, tile + 1, j))
    for member in range(CODE_GROUP_SIZE):
        query = start + member
        left_mask = _compute_hit_mask(
            get_panel_row(left, member), database, tile, batch, radii, query
        )
        right_mask = _compute_hit_mask(
            get_panel_row(right, member), database, tile + 1, batch, radii, query
        )
        hits[query] = left_mask | right_mask << LANES


@inline
def _prefetch_lines(lines: Array, first_item: int, n_items: int, group_index: int) -> None:
    """Prefetch the part of ``lines[first_item : first_item + n_items]`` for one group of queries.

    That is up to `_PREFETCH_LINES` cache lines, from line ``group_index * _PREFETCH_LINES`` on.
    """
    start = first_item * lines.shape[1]
    stop = minimum(first_item + n_items, len(lines)) * lines.shape[1]
    start += group_index * _PREFETCH_LINES
    for line in range(start, minimum(start + _PREFETCH_LINES, stop)):
        prefetch(lines, line * LANES)


@inline
def _compute_code_distance(row_codes: Codes, index: int, query_codes: Codes, query: int) -> float:
    """Return the squared distance between the codes of row `index` and of `query`."""
    products = full_like(load_panel(query_codes.lines, query, 0), 0)
    for line in range(query_codes.lines.shape[1]):
        disable_unrolling()
        query_line = load_panel(query_codes.lines, query, line)
        row_line = load_panel(row_codes.lines, index, line)
        products = add_byte_products(products, query_line, row_line)
    product = reduce_sum(products) + row_codes.offsets[index]
    cross_term = product * row_codes.terms[index, STEP] * query_codes.terms[query, STEP]
    return row_codes.terms[index, NORM] + query_codes.terms[query, NORM] - 2 * cross_term


@helper
def _rerank_candidates(
    database: QuantizedRows,
    batch: QueryBatch,
    query: int,
    lists: CandidateLists,
    workspace: QuantizedWorkspace,
) -> int:
    """Move the candidates of `query` into its neighbour heap; return the number reranked."""
    distances, ids, bounds, tiles = lists.distances, lists.ids, lists.bounds, workspace.tiles
    initial_radius, n_reranked = lists.radii[query, 0], 0
    # Rerank the candidates that set the radius first: their exact distances reduce it for the rest.
    for is_first_pass in (True, False):
        n_selected = 0
        for slot in range(lists.counts[query]):
            workspace.selected_ids[n_selected] = lists.candidates[query, slot]
            is_in_pass = (bounds[query, slot, UPPER] <= initial_radius) == is_first_pass
            n_selected += is_in_pass & (bounds[query, slot, LOWER] <= lists.radii[query, 0])
        selected_ids = workspace.selected_ids[:n_selected]
        for start in range(0, n_selected, tiles.shape[2]):
            n_lanes = fill_tile(tiles, database.rows, start, selected_ids)
            store_panel(
                tiles,
                1,
                0,
                compute_exact_distance(tiles, 0, batch.X, (batch.indices[query],), None),
            )
            for lane in range(n_lanes):
                distance, id_ = tiles[1, 0, lane], selected_ids[start + lane]
                if is_nearer(distance, id_, distances[query, 0], ids[query, 0]):
                    replace_worst(distances, ids, query, ids.shape[1], distance, id_)
        exact_radius = math.sqrt(distances[query, 0]) * database.scale
        lists.radii[query, 0] = minimum(exact_radius, lists.radii[query, 0])
        n_reranked += n_selected
    lists.counts[query] = 0
    return n_reranked


@inline
def _add_candidate(lists: CandidateLists, query: int, id_: int, lower: float, upper: float) -> None:
    slot, upper_bounds = lists.counts[query], lists.upper_bounds
    lists.candidates[query, slot], lists.counts[query] = id_, slot + 1
    lists.bounds[query, slot, LOWER], lists.bounds[query, slot, UPPER] = lower, upper
    stored_upper = lists.bounds[query, slot, UPPER]
    if stored_upper < upper_bounds[query, 0]:
        replace_worst(
            upper_bounds, lists.upper_ids, query, upper_bounds.shape[1], stored_upper, id_
        )
        lists.radii[query, 0] = minimum(upper_bounds[query, 0], lists.radii[query, 0])


@inline
def _prune_candidates(lists: CandidateLists, query: int) -> None:
    """Remove the candidates of `query` whose lower bound exceeds its radius."""
    n_kept, candidates, bounds = 0, lists.candidates, lists.bounds
    for slot in range(lists.counts[query]):
        lower, upper = bounds[query, slot, LOWER], bounds[query, slot, UPPER]
        candidates[query, n_kept] = candidates[query, slot]
        bounds[query, n_kept, LOWER], bounds[query, n_kept, UPPER] = lower, upper
        n_kept += lower <= lists.radii[query, 0]
    lists.counts[query] = n_kept


@inline
def _collect_hit_pairs(hits: Array, n_queries: int, n_rows: int, pairs: Array) -> int:
    """Write the hits in the block's first `n_rows` to `pairs`, and return their count.

    Each is encoded as ``query * ROWS_PER_BLOCK + row``.
    """
    count, valid_mask = 0, (1 << n_rows) - 1
    for query in range(n_queries):
        hit_mask = hits[query] & valid_mask
        while hit_mask:
            pairs[count] = query * ROWS_PER_BLOCK + count_trailing_zeros(hit_mask)
            count += 1
            hit_mask &= hit_mask - 1
    return count


@kernel
def search_quantized(
    database: QuantizedRows, batch: QueryBatch, lists: CandidateLists, workspace: QuantizedWorkspace
) -> tuple[int, int]:
    """Write each query's neighbours into ``lists.distances`` and ``lists.ids``, nearest first.

    Returns the numbers of codes compared and of rows reranked, summed over the queries.
    """
    n_queries, n_rows, capacity = len(batch.indices), len(database.rows), lists.candidates.shape[1]
    n_compared = n_reranked = 0
    for start in range(0, n_rows, ROWS_PER_BLOCK):
        tile = start // LANES
        for first_query in range(0, n_queries, CODE_GROUP_SIZE):
            _prefetch_lines(database.sketches, tile + 2, 2, first_query // CODE_GROUP_SIZE)
            _prefetch_lines(
                database.codes.lines,
                start + ROWS_PER_BLOCK,
                ROWS_PER_BLOCK,
                first_query // CODE_GROUP_SIZE,
            )
            _scan_sketches(database, tile, batch, first_query, lists.radii, workspace.hits)
        # Collecting the pairs first keeps branch mispredictions from serializing their distances.
        n_pairs = _collect_hit_pairs(
            workspace.hits, n_queries, minimum(n_rows - start, ROWS_PER_BLOCK), workspace.pairs
        )
        n_compared += n_pairs
        for pair in range(n_pairs):
            query = workspace.pairs[pair] // ROWS_PER_BLOCK
            index = start + workspace.pairs[pair] % ROWS_PER_BLOCK
            squared_distance = _compute_code_distance(database.codes, index, batch.codes, query)
            error = database.codes.terms[index, ERROR] + batch.codes.terms[query, ERROR]
            limit = lists.radii[query, 0] + error
            if squared_distance > limit * limit:
                continue
            distance = math.sqrt(maximum(squared_distance, 0.0))
            _add_candidate(lists, query, database.order[index], distance - error, distance + error)
            if lists.counts[query] == capacity:
                _prune_candidates(lists, query)
                if 4 * lists.counts[query] > 3 * capacity:  # it would soon be full again
                    n_reranked += _rerank_candidates(database, batch, query, lists, workspace)
    for query in range(n_queries):
        n_reranked += _rerank_candidates(database, batch, query, lists, workspace)
        sort_heap(lists.distances, lists.ids, query)
    return n_compared, n_reranked
