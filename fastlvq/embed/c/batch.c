/* The public functions that predict many rows. */
#include "fields.h"

/* Runs the next statement for each index i, with that row copied into `values`. */
#define FOR_EACH_ROW \
    double values[WORKSPACE(MODEL(n_values))]; \
    for (size_t i = 0; i < n && gather_row(model, x + i * row_stride, value_stride, values); i++)

static INLINED int gather_row(
    const fastlvq_model *model, const double *x, size_t stride, double *values)
{
    for (int j = 0; j < MODEL(n_values); j++)
        values[j] = x[(size_t)j * stride];
    return 1;
}

/* Copy the `count` results of one row to `out`, or NaN if `status` is an error. */
INTERNAL void scatter_row(const double *results, int count, int status, double *out, size_t stride)
{
    const int is_valid = status >= 0 || status == FASTLVQ_ABSTAINED;
    for (int index = 0; index < count; index++)
        out[(size_t)index * stride] = is_valid ? results[index] : NOT_A_NUMBER;
}

FASTLVQ_API size_t fastlvq_predict_batch(
    const fastlvq_model *model, const double x[], size_t n, int classes[])
{
    size_t n_invalid = 0;
    for (size_t i = 0; i < n; i++) {
        classes[i] = fastlvq_predict(model, x + i * (size_t)MODEL(n_values));
        n_invalid += classes[i] < 0;
    }
    return n_invalid;
}

FASTLVQ_API size_t fastlvq_predict_values_batch(
    const fastlvq_model *model, const double x[], size_t n, double out[])
{
    size_t n_invalid = 0;
    for (size_t i = 0; i < n; i++) {
        double *results = out + i * (size_t)MODEL(n_outputs);
        const int status = fastlvq_predict_values(model, x + i * (size_t)MODEL(n_values), results);
        if (status < 0) {
            scatter_row(results, MODEL(n_outputs), status, results, 1);
            n_invalid++;
        }
    }
    return n_invalid;
}

FASTLVQ_API void fastlvq_predict_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    int classes[])
{
    FOR_EACH_ROW classes[i] = fastlvq_predict(model, values);
}

FASTLVQ_API void fastlvq_predict_proba_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, int classes[])
{
    double results[WORKSPACE(MODEL(n_outputs))];
    FOR_EACH_ROW {
        const int status = classes[i] = fastlvq_predict_proba(model, values, results);
        scatter_row(results, MODEL(n_outputs), status, out + i * out_row_stride, out_value_stride);
    }
}

FASTLVQ_API void fastlvq_predict_or_abstain_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double min_probability, double min_typicality, int classes[])
{
    FOR_EACH_ROW
        classes[i] = fastlvq_predict_or_abstain(model, values, min_probability, min_typicality);
}

FASTLVQ_API void fastlvq_typicality_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[])
{
    FOR_EACH_ROW out[i] = fastlvq_typicality(model, values);
}

FASTLVQ_API void fastlvq_apply_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    int indices[], double distances[])
{
    FOR_EACH_ROW {
        distances[i] = NOT_A_NUMBER;
        indices[i] = fastlvq_apply(model, values, distances + i);
    }
}

FASTLVQ_API void fastlvq_predict_values_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, int statuses[])
{
    double results[WORKSPACE(MODEL(n_outputs))];
    FOR_EACH_ROW {
        const int status = statuses[i] = fastlvq_predict_values(model, values, results);
        scatter_row(results, MODEL(n_outputs), status, out + i * out_row_stride, out_value_stride);
    }
}

FASTLVQ_API void fastlvq_predict_values_or_abstain_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, const double tolerances[],
    double min_typicality, int statuses[])
{
    double results[WORKSPACE(MODEL(n_outputs))];
    FOR_EACH_ROW {
        const int status = statuses[i] =
            fastlvq_predict_values_or_abstain(model, values, results, tolerances, min_typicality);
        scatter_row(results, MODEL(n_outputs), status, out + i * out_row_stride, out_value_stride);
    }
}

FASTLVQ_API void fastlvq_predict_jacobian_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, double jacobian[],
    size_t jacobian_row_stride, size_t jacobian_value_stride, int statuses[])
{
#define N_DERIVATIVES (MODEL(method) == LOCAL_MIXTURE ? MODEL(n_outputs) * MODEL(n_values) : 0)
    double results[WORKSPACE(MODEL(n_outputs))], derivatives[WORKSPACE(N_DERIVATIVES)];
    FOR_EACH_ROW {
        const int status = statuses[i] =
            fastlvq_predict_jacobian(model, values, results, derivatives);
        scatter_row(results, MODEL(n_outputs), status, out + i * out_row_stride, out_value_stride);
        scatter_row(
            derivatives, N_DERIVATIVES, status, jacobian + i * jacobian_row_stride,
            jacobian_value_stride);
    }
}
