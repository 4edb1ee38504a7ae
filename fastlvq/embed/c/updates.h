/* Change the prototypes of a state, as fastlvq.kernels.online and one_row.learning do. */
#ifndef FASTLVQ_UPDATES_H
#define FASTLVQ_UPDATES_H

#include "search.h"

#define USAGE(m, column) STATE(usage)[(ptrdiff_t)(m) * N_USAGE_COLUMNS + (column)]
#define TILE_INDEX(m, j) locate_value(model, m, MODEL(n_coordinates), j)
#define WEIGHT_INDEX(m, j) locate_value(model, m, MODEL(n_weights), j)

/* Return the variances of prototype m, which may be those of its class. */
INTERNAL double *get_variances(const fastlvq_model *model, int m)
{
    const ptrdiff_t row = MODEL(weights_by_class) ? LABEL(m) : m;
    return STATE(variances) + row * MODEL(n_variances);
}

INTERNAL int is_class_incomplete(const fastlvq_model *model, int label)
{
    const int n_prototypes = PROTOTYPE_COUNT;
    int count = 0;
    for (int m = 0; m < n_prototypes; m++)
        count += STATE(labels)[m] == label;
    return count < MODEL(requested_counts)[label];
}

/* Return the index for a new prototype of class `label`: an unused one, or the one whose last
   correct win is the oldest. Each class keeps its requested count. */
INTERNAL int find_free_index(const fastlvq_model *model, int label)
{
    const int n_prototypes = PROTOTYPE_COUNT;
    int surpluses[WORKSPACE(MODEL(n_outputs))], index = -1;
    if (n_prototypes < MODEL(capacity))
        return n_prototypes;
    for (int k = 0; k < MODEL(n_outputs); k++)
        surpluses[k] = (k == label) - MODEL(requested_counts)[k];
    for (int m = 0; m < n_prototypes; m++)
        surpluses[LABEL(m)]++;
    for (int m = 0; m < n_prototypes; m++) {
        if (surpluses[LABEL(m)] > 0 && (index < 0 || USAGE(m, LAST_WIN) < USAGE(index, LAST_WIN)))
            index = m;
    }
    return MAXIMUM(index, 0); /* the requested counts leave a surplus, which GCC cannot see */
}

/* Make index m, from find_free_index, an untrained prototype. The caller positions it. */
INTERNAL void reset_prototype(fastlvq_model *model, int m, int label, int64_t id)
{
    STATE(counters)[N_PROTOTYPES] += m == STATE(counters)[N_PROTOTYPES];
    STATE(labels)[m] = label;
    STATE(net_updates)[m] = STATE(log_gamma)[m] = 0;
    USAGE(m, ID) = id;
    USAGE(m, UNMERGED_WINS) = 0;
    USAGE(m, LAST_WIN) = STATE(counters)[STEP_COUNT];
    for (int j = 0; j < MODEL(n_weights); j++)
        set_real(model, STATE(weights), WEIGHT_INDEX(m, j), 1);
    for (int j = 0; j < MODEL(n_variances) && !MODEL(weights_by_class); j++)
        get_variances(model, m)[j] = 0;
}

/* Set the relevances of prototype m, or of its whole class, inversely proportional to the shrunk
   variances, and keep their product. */
INTERNAL void set_relevances(fastlvq_model *model, int m)
{
    const int n_variances = MODEL(n_variances);
    const double *variances = get_variances(model, m);
    double total = 0, product = 1, log_product = STATE(log_gamma)[m] / LN2;
    for (int j = 0; j < n_variances; j++)
        total += variances[j];
    for (int j = 0; j < n_variances; j++) {
        product *= variances[j] * (n_variances / total) + MODEL(shrinkage);
        if (!(1e-250 < product && product < 1e250)) {
            log_product += compute_log2(product);
            product = 1;
        }
    }
    const double mean = compute_exp2((log_product + compute_log2(product)) / n_variances);
    for (int j = 0; j < n_variances && 1e-300 < total && total < INFINITE; j++) {
        const double shrunk = variances[j] * (n_variances / total) + MODEL(shrinkage);
        set_real(model, STATE(weights), WEIGHT_INDEX(m, j), TO_REAL(1 / shrunk) * mean);
    }
    for (int other = 0; MODEL(weights_by_class) && other < PROTOTYPE_COUNT; other++) {
        for (int j = 0; j < n_variances && LABEL(other) == LABEL(m); j++) {
            const real weight = get_real(model, STATE(weights), WEIGHT_INDEX(m, j));
            set_real(model, STATE(weights), WEIGHT_INDEX(other, j), weight);
        }
    }
}

/* Update the variances of prototype m from a row that attracts it. */
INTERNAL void update_variances(fastlvq_model *model, int m, const real *row, double rate)
{
    double *variances = get_variances(model, m);
    for (int j = 0; j < MODEL(n_variances); j++) {
        real squares = 0;
        for (int i = j * MODEL(n_bounds); i < (j + 1) * MODEL(n_bounds); i++) {
            const real centre = get_real(model, STATE(tiles), TILE_INDEX(m, i));
            const real difference = TO_REAL(row[i] - centre);
            squares = TO_REAL(squares + TO_REAL(difference * difference));
        }
        variances[j] = (1 - rate) * variances[j] + rate * squares;
    }
}

/* Return the signed learning rate of prototype m, and add `step_size` to its net update count. */
INTERNAL double update_rate(fastlvq_model *model, int m, double step_size, real distance)
{
    const double step = (double)STATE(counters)[STEP_COUNT], n_steps = MODEL(n_steps);
    const double min_rate = step < n_steps ? MODEL(min_rate) : MODEL(final_min_rate);
    double *net_updates = STATE(net_updates) + m, rate = 0;
    if (step < 0 || MODEL(rule) == OLVQ1)
        rate = 1 / (1 / (step < 0 ? WARM_UP_RATE : MODEL(rate)) + *net_updates);
    else if (step < n_steps)
        rate = MODEL(rate) * (n_steps - step) / n_steps;
    if (MODEL(stabilize))
        step_size = MAXIMUM(step_size, -*net_updates);
    if (distance == INFINITE) /* repelled any further, it would overflow */
        step_size = MAXIMUM(step_size, 0);
    *net_updates = MAXIMUM(*net_updates + step_size, 0);
    if (min_rate > 0)
        *net_updates = MINIMUM(*net_updates, 1 / min_rate);
    return step_size * MAXIMUM(rate, min_rate);
}

/* Move prototype m towards `row` by `step_size` times its rate, or away if that is negative. */
INTERNAL void move_prototype(
    fastlvq_model *model, int m, const real *row, double step_size, real distance)
{
    const real zero = OPAQUE_ZERO;
    const double rate = update_rate(model, m, step_size, distance);
    real lower = 0;
    if (MODEL(n_variances) && rate > 0 && distance < INFINITE) {
        update_variances(model, m, row, rate);
        set_relevances(model, m);
    }
    for (int j = 0; j < MODEL(n_coordinates); j++) {
        real value = get_real(model, STATE(tiles), TILE_INDEX(m, j));
        value = TO_REAL(value + TO_REAL(PRODUCT(TO_REAL(rate), TO_REAL(row[j] - value))));
        if (j % MODEL(n_bounds) && lower > value) {
            value = TO_REAL(lower + value) / 2;
            set_real(model, STATE(tiles), TILE_INDEX(m, j - 1), value);
        }
        set_real(model, STATE(tiles), TILE_INDEX(m, j), value);
        lower = value;
    }
}

/* Apply the online rule to a row of class `label`, whose nearest prototype is m. */
INTERNAL void run_online_rule(
    fastlvq_model *model, const real *row, int label, int m, real distance)
{
    const int rule = MODEL(rule), is_correct = LABEL(m) == label;
    double step_size = is_correct ? 1 : -1, second_step_size = 0;
    real second_distance = 0;
    int second = 0;
    if (rule >= LVQ2 && STATE(counters)[STEP_COUNT] >= 0) {
        second = SEARCH(find_rival, row, rule == DSM ? label : -1, m, &second_distance);
        const int is_in_window = rule == DSM || distance > MODEL(window) * second_distance;
        if (is_correct == (LABEL(second) == label))
            step_size = second_step_size = is_correct ? MODEL(epsilon) : 0;
        else if (is_in_window && !(is_correct && (rule == LVQ2 || rule == DSM)))
            second_step_size = -step_size;
        else
            step_size = 0;
    }
    if (step_size != 0)
        move_prototype(model, m, row, step_size, distance);
    if (second_step_size != 0)
        move_prototype(model, second, row, second_step_size, second_distance);
}

#endif
