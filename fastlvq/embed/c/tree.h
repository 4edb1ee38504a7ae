/* The traversal of a tree; see RoutingTable in fastlvq.kernels.tree.leaves. */
#ifndef FASTLVQ_TREE_H
#define FASTLVQ_TREE_H

#include "fields.h"

/* Return the side of `row` at `split`. */
static INLINED int choose_side(const fastlvq_model *model, const real *row, int split)
{
    const real value = row[MODEL(coordinates)[split]];
    const int set = MODEL(sets)[split], is_known = value < (real)MODEL(missing_sentinel);
    if (set == BY_MISSING)
        return !is_known;
    if (!is_known)
        return NO_SIDE;
    if (MODEL(n_sides) && set >= 0) {
        /* The loader cannot know which codes the transform gives. */
        const int is_code = 0 <= value && value < (real)(MODEL(n_sides) - set);
        return is_code ? MODEL(sides)[set + (int)value] : (int)NO_SIDE;
    }
    return (value >= (real)MODEL(thresholds)[split]) != (set == DESCENDING);
}

/* Return an index into the leaf tables. If a split gives NO_SIDE, its surrogates are tried. The
   last successor is -1 minus the default side. */
INTERNAL int find_leaf(const fastlvq_model *model, const real *row)
{
    int node = 0;
    while (MODEL(children)[node]) {
        int split = node, side = NO_SIDE;
        while (split >= 0 && (side = choose_side(model, row, split)) == NO_SIDE)
            split = MODEL(successors)[split];
        node = MODEL(children)[node] + (split >= 0 ? side : -1 - split);
    }
    return MODEL(leaf_indices)[node];
}

/* Write the probabilities or the means of the leaf of `row`, and return its index. */
INTERNAL int read_leaf(const fastlvq_model *model, const real *row, double *out)
{
    const int leaf = find_leaf(model, row);
    for (int k = 0; k < MODEL(n_outputs); k++)
        out[k] = MODEL(leaf_values)[leaf * MODEL(n_outputs) + k];
    return leaf;
}

#endif
