"""Cost-complexity pruning, for the whole sequence of subtrees at once."""

from fastlvq.kernels.runtime.jit import Array, inline, kernel
from fastlvq.kernels.simd.primitives import minimum

# The columns of `links`: a node's two children in a heap, and the root of the heap that holds the
# pools of its subtree. See `find_alphas` for pools.
_LEFT, _RIGHT, _HEAP = range(3)
# The columns of `pools`: the decrease in risk of a node's pool, and its number of splits.
_RISK_DECREASE, _N_SPLITS = range(2)


@inline
def _merge_heaps(a: int, b: int, keys: Array, links: Array) -> int:
    """Merge the skew max-heaps `a` and `b` iteratively, and return the root.

    A heap is given by the index of its root, which is -1 for an empty heap.
    """
    root = last = -1
    while a >= 0 or b >= 0:
        if a < 0 or (b >= 0 and keys[b] > keys[a]):
            a, b = b, a
        if last < 0:
            root = a
        else:
            links[last, _LEFT] = a
        if b < 0:
            break
        last, a = a, links[a, _RIGHT]
        links[last, _RIGHT] = links[last, _LEFT]
    return root


@kernel
def find_alphas(children: Array, risks: Array, links: Array, pools: Array, alphas: Array) -> None:
    """Find the penalty per leaf at which weakest-link pruning removes each split; 0 for a leaf.

    A split's alpha is the mean decrease in risk over its *pool*: itself and the splits below it
    that would otherwise be pruned later. Bottom up, each node pops the pools below it from a
    max-heap and absorbs them while their mean exceeds its own. The total time is O(n log n).

    `links` (integers of shape (n, 3), filled with -1) and `pools` (floats, (n, 2)) are workspace.
    """
    for node in range(len(children) - 1, -1, -1):
        left, alphas[node] = children[node], 0
        if left == 0:
            continue
        heap = _merge_heaps(links[left, _HEAP], links[left + 1, _HEAP], alphas, links)
        decrease, n_splits = risks[node] - risks[left] - risks[left + 1], 1.0
        while heap >= 0 and alphas[heap] > decrease / n_splits:
            decrease += pools[heap, _RISK_DECREASE]
            n_splits += pools[heap, _N_SPLITS]
            heap = _merge_heaps(links[heap, _LEFT], links[heap, _RIGHT], alphas, links)
        pools[node, _RISK_DECREASE], pools[node, _N_SPLITS] = decrease, n_splits
        alphas[node] = decrease / n_splits
        links[node, _HEAP] = _merge_heaps(node, heap, alphas, links)
    for node in range(len(children)):
        for child in range(children[node], children[node] + 2 if children[node] else 0):
            alphas[child] = minimum(alphas[child], alphas[node])


@kernel
def sum_over_subtrees(children: Array, values: Array) -> None:
    """Set each internal node's row of `values` to the sum of its children's rows."""
    for node in range(len(children) - 1, -1, -1):
        for k in range(values.shape[1] if children[node] else 0):
            values[node, k] = values[children[node], k] + values[children[node] + 1, k]


@kernel
def find_pruned_leaves(children: Array, pruned_children: Array, leaves: Array) -> None:
    """Map each node to its ancestor that is a leaf of the pruned tree, or else to itself."""
    leaves[0] = 0
    for node in range(len(children)):
        for child in range(children[node], children[node] + 2 if children[node] else 0):
            leaves[child] = (
                child if leaves[node] == node and pruned_children[node] else leaves[node]
            )
