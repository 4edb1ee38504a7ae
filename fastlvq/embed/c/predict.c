/* The public functions that predict one row. */
#include "classifier.h"
#include "regressor.h"

#define IS_FRACTION(x) (0 <= (x) && (x) <= 1)

FASTLVQ_API const char *fastlvq_label(const fastlvq_model *model, int index)
{
    if (index < 0 || index >= MODEL(n_labels))
        return NULL;
    return (const char *)MODEL(label_text) + MODEL(label_starts)[index];
}

/* A copy in each caller lets the fitted model have a constant number of prototypes. */
#ifdef FASTLVQ_EXPORTED
static INLINED
#endif
int fastlvq_predict(const fastlvq_model *model, const double x[])
{
    DECLARE_ROW;
    if (MODEL(task) == REGRESSION)
        return FASTLVQ_UNSUPPORTED;
    return read_row(model, x, raw_row, row) ? classify_row(model, raw_row, row) : FASTLVQ_BAD_VALUE;
}

FASTLVQ_API int fastlvq_predict_float(const fastlvq_model *model, const float x[])
{
    DECLARE_ROW;
    if (MODEL(task) == REGRESSION)
        return FASTLVQ_UNSUPPORTED;
    for (int j = 0; j < MODEL(n_values); j++)
        raw_row[j] = x[j];
    if (!transform_if_valid(model, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    return classify_row(model, raw_row, row);
}

/* Write the probabilities, and the typicality unless that is NULL. Return the class or a code. */
INTERNAL int assess_class(
    const fastlvq_model *model, const double *x, double *out, double *typicality)
{
    DECLARE_ROW;
    double novelty;
    if (MODEL(task) != CLASSIFICATION)
        return FASTLVQ_UNSUPPORTED;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    const int prediction = estimate_class(model, raw_row, row, out, &novelty);
    if (typicality)
        *typicality = score_typical_row(model, raw_row, novelty);
    return prediction;
}

FASTLVQ_API int fastlvq_predict_proba(const fastlvq_model *model, const double x[], double out[])
{
    return assess_class(model, x, out, NULL);
}

FASTLVQ_API int fastlvq_predict_or_abstain(
    const fastlvq_model *model, const double x[], double min_probability, double min_typicality)
{
    double out[WORKSPACE(MODEL(n_outputs))], typicality = 0, max_probability = 0;
    if (!(IS_FRACTION(min_probability) && IS_FRACTION(min_typicality)))
        return FASTLVQ_BAD_THRESHOLD;
    const int prediction = assess_class(model, x, out, &typicality);
    if (prediction < 0)
        return prediction;
    for (int k = 0; k < MODEL(n_outputs); k++) /* with costs, it may not be the prediction's */
        max_probability = MAXIMUM(out[k], max_probability);
    const int should_abstain = max_probability < min_probability || typicality < min_typicality;
    return should_abstain ? FASTLVQ_ABSTAINED : prediction;
}

/* Write the values, the error scale and the typicality. Return 0 or a code. */
INTERNAL int assess_values(
    const fastlvq_model *model, const double *x, double *out, double *scale, double *typicality)
{
    DECLARE_ROW;
    double novelty;
    if (MODEL(task) != REGRESSION)
        return FASTLVQ_UNSUPPORTED;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    *scale = estimate_values(model, row, out, NULL, &novelty);
    *typicality = score_typical_row(model, raw_row, novelty);
    return 0;
}

FASTLVQ_API double fastlvq_typicality(const fastlvq_model *model, const double x[])
{
    double out[WORKSPACE(MODEL(n_outputs))], error_scale, typicality = 0;
    const int status = MODEL(task) == REGRESSION
        ? assess_values(model, x, out, &error_scale, &typicality)
        : assess_class(model, x, out, &typicality);
    if (status < 0)
        return status;
    return MODEL(has_typicality) ? typicality : FASTLVQ_NO_TYPICALITY;
}

FASTLVQ_API int fastlvq_apply(const fastlvq_model *model, const double x[], double *distance)
{
    DECLARE_ROW;
    real nearest;
    if (MODEL(method) == NEIGHBORS || MODEL(method) == TREE)
        return FASTLVQ_UNSUPPORTED;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    if (MODEL(method) == LOCAL_MIXTURE)
        return find_nearest_centre(model, row, distance);
    const int winner = MODEL(method) == MIXTURE ? find_mixture_winner(model, row, &nearest)
                                                : SEARCH(find_winner, row, &nearest);
    *distance = nearest;
    return winner;
}

FASTLVQ_API int fastlvq_predict_values(const fastlvq_model *model, const double x[], double out[])
{
    DECLARE_ROW;
    if (MODEL(task) != REGRESSION)
        return FASTLVQ_UNSUPPORTED;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    estimate_values(model, row, out, NULL, NULL);
    return 0;
}

FASTLVQ_API int fastlvq_predict_values_or_abstain(
    const fastlvq_model *model, const double x[], double out[], const double tolerances[],
    double min_typicality)
{
    int is_valid = IS_FRACTION(min_typicality);
    double error_scale = 0, typicality = 0;
    if (MODEL(task) != REGRESSION)
        return FASTLVQ_UNSUPPORTED;
    for (int output = 0; output < MODEL(n_outputs); output++)
        is_valid &= tolerances[output] >= 0;
    if (!is_valid)
        return FASTLVQ_BAD_THRESHOLD;
    const int status = assess_values(model, x, out, &error_scale, &typicality);
    if (status < 0)
        return status;
    int should_abstain = typicality < min_typicality;
    for (int output = 0; output < MODEL(n_outputs); output++)
        should_abstain |= error_scale * MODEL(quantiles)[output] > tolerances[output];
    return should_abstain ? FASTLVQ_ABSTAINED : 0;
}

FASTLVQ_API int fastlvq_predict_jacobian(
    const fastlvq_model *model, const double x[], double out[], double jacobian[])
{
    if (MODEL(method) != LOCAL_MIXTURE)
        return FASTLVQ_UNSUPPORTED;
    const double zero = OPAQUE_ZERO, limit = MODEL(transform_limit);
    const int n_values = MODEL(n_values), width = MODEL(n_coordinates);
    double inner[WORKSPACE(MODEL(n_outputs) * MODEL(n_coordinates))];
    DECLARE_ROW;
    if (!read_row(model, x, raw_row, row))
        return FASTLVQ_BAD_VALUE;
    estimate_values(model, row, out, inner, NULL);
    for (int index = 0; index < MODEL(n_outputs) * n_values; index++)
        jacobian[index] = 0;
    for (int j = 0; j < width; j++) {
        const int is_clipped = row[j] <= -limit || row[j] >= limit;
        const double slope = is_clipped ? 0 : compute_slope(model, raw_row, j);
        for (int k = 0; k < MODEL(n_outputs); k++)
            jacobian[k * n_values + MODEL(sources)[j]] += PRODUCT(inner[k * width + j], slope);
    }
    return 0;
}
