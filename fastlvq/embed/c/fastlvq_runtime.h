/* The fastlvq runtime: it loads the bytes of fastlvq.embed.dump_model, predicts and learns.

   No function allocates or keeps global state. Threads may share a model unless one of them learns.
   A function that the model does not support returns FASTLVQ_UNSUPPORTED. */
#ifndef FASTLVQ_RUNTIME_H
#define FASTLVQ_RUNTIME_H

#include "model.h"

/* The status codes. They are negative, and so distinct from any index. */
#define FASTLVQ_BAD_VALUE (-1) /* infinity, too large a magnitude, lower > upper, or invalid NaN */
#define FASTLVQ_BAD_CLASS (-3) /* no such class index */
#define FASTLVQ_CANNOT_LEARN (-4) /* the model has no partial_fit, or no state */
#define FASTLVQ_ABSTAINED (-6) /* too uncertain, or too atypical */
#define FASTLVQ_NO_TYPICALITY (-7) /* the model is a tree */
#define FASTLVQ_BAD_THRESHOLD (-8) /* a threshold is out of its range */
#define FASTLVQ_BAD_CHECKPOINT (-9) /* corrupt, or from another model */
#define FASTLVQ_UNSUPPORTED (-10) /* the function is for another kind of model */
#define FASTLVQ_BAD_MODEL (-11) /* corrupt, or from another release or byte order */
#define FASTLVQ_BAD_BUFFER (-12) /* too small, or not aligned to 8 bytes */

#ifdef __cplusplus
extern "C" {
#endif

#ifndef FASTLVQ_EXPORTED
/* Loads the bytes of dump_model, which must stay in place for as long as the model is used.
   The model then has no state. Returns 0, or BAD_MODEL or BAD_BUFFER with the model unchanged. */
FASTLVQ_API int fastlvq_load(fastlvq_model *model, const void *bytes, size_t size);

/* The number of values in a row. */
FASTLVQ_API int fastlvq_count_values(const fastlvq_model *model);

/* The number of classes, or of a regressor's outputs. */
FASTLVQ_API int fastlvq_count_outputs(const fastlvq_model *model);

/* The size of a state, or 0 if the model does not learn. A checkpoint has 4 more bytes. */
FASTLVQ_API size_t fastlvq_count_state_bytes(const fastlvq_model *model);

/* Initialises a state in memory, which must stay in place. From then on, the model predicts from
   that state and learns into it. Returns 0, CANNOT_LEARN or BAD_BUFFER. */
FASTLVQ_API int fastlvq_start(fastlvq_model *model, void *memory, size_t size);
#endif

/* The name of a class or an output in UTF-8, or NULL. */
FASTLVQ_API const char *fastlvq_label(const fastlvq_model *model, int index);

/* The class or cluster index of one row, or BAD_VALUE. */
FASTLVQ_API int fastlvq_predict(const fastlvq_model *model, const double x[]);

/* As predict, for a row of floats. Scaling, categories and missing values still use doubles. */
FASTLVQ_API int fastlvq_predict_float(const fastlvq_model *model, const float x[]);

/* As predict, and writes the probability of each class to out. */
FASTLVQ_API int fastlvq_predict_proba(const fastlvq_model *model, const double x[], double out[]);

/* The class index, or ABSTAINED if the largest probability is below min_probability or the
   typicality is below min_typicality, or another code. Python's defaults are 0.8 and 0.01. */
FASTLVQ_API int fastlvq_predict_or_abstain(
    const fastlvq_model *model, const double x[], double min_probability, double min_typicality);

/* From 0, for a row unlike any seen, to 1; or a negative code. */
FASTLVQ_API double fastlvq_typicality(const fastlvq_model *model, const double x[]);

/* The index of the nearest prototype, or BAD_VALUE. Writes its squared distance. */
FASTLVQ_API int fastlvq_apply(const fastlvq_model *model, const double x[], double *distance);

/* Writes a regressor's values for one row to out. Returns 0 or BAD_VALUE. */
FASTLVQ_API int fastlvq_predict_values(const fastlvq_model *model, const double x[], double out[]);

/* Writes the values too, but returns ABSTAINED if the half-width of any 90% prediction interval
   exceeds its entry of tolerances, or if the typicality is below min_typicality. */
FASTLVQ_API int fastlvq_predict_values_or_abstain(
    const fastlvq_model *model, const double x[], double out[], const double tolerances[],
    double min_typicality);

/* Writes the values too, and the derivatives of each output in turn to jacobian. */
FASTLVQ_API int fastlvq_predict_jacobian(
    const fastlvq_model *model, const double x[], double out[], double jacobian[]);

/* Classifies n contiguous rows. Returns the number of rows that gave a status code. */
FASTLVQ_API size_t fastlvq_predict_batch(
    const fastlvq_model *model, const double x[], size_t n, int classes[]);

/* Predicts n contiguous rows. Returns the number of invalid rows, whose values are NaN. */
FASTLVQ_API size_t fastlvq_predict_values_batch(
    const fastlvq_model *model, const double x[], size_t n, double out[]);

/* Calls predict on n rows. Value j of row i is x[i * row_stride + j * value_stride], so the strides
   of a Fortran field(n, n_values) are 1 and n. */
FASTLVQ_API void fastlvq_predict_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    int classes[]);

/* Calls predict_proba on n rows. out has strides of its own, and NaN for an invalid row. */
FASTLVQ_API void fastlvq_predict_proba_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, int classes[]);

/* Calls predict_or_abstain on n rows. */
FASTLVQ_API void fastlvq_predict_or_abstain_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double min_probability, double min_typicality, int classes[]);

/* Calls typicality on n rows. */
FASTLVQ_API void fastlvq_typicality_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[]);

/* Calls apply on n rows. The distance of an invalid row is NaN. */
FASTLVQ_API void fastlvq_apply_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    int indices[], double distances[]);

/* Predicts the values of n rows. Value j of row i is x[i * row_stride + j * value_stride]. out has
   strides of its own, and NaN for an invalid row. */
FASTLVQ_API void fastlvq_predict_values_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, int statuses[]);

/* Predicts the values of n rows, and writes ABSTAINED to the statuses of the doubtful ones. */
FASTLVQ_API void fastlvq_predict_values_or_abstain_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, const double tolerances[],
    double min_typicality, int statuses[]);

/* Calls predict_jacobian on n rows. The derivative of output k by value j is entry
   k * n_values + j of a row of jacobian. */
FASTLVQ_API void fastlvq_predict_jacobian_strided(
    const fastlvq_model *model, const double x[], size_t n, size_t row_stride, size_t value_stride,
    double out[], size_t out_row_stride, size_t out_value_stride, double jacobian[],
    size_t jacobian_row_stride, size_t jacobian_value_stride, int statuses[]);

#if !defined(FASTLVQ_EXPORTED) || FIELD_capacity
/* Learns one row. Returns 0, or a code with the state unchanged. No other thread may use the state
   during the call. */
FASTLVQ_API int fastlvq_learn(fastlvq_model *model, const double x[], int class_index);

/* Writes a checkpoint of the state to buffer. The state must have been started. */
FASTLVQ_API void fastlvq_save(const fastlvq_model *model, void *buffer);

/* Reads a checkpoint. Returns 0, or BAD_CHECKPOINT with the state unchanged. */
FASTLVQ_API int fastlvq_restore(fastlvq_model *model, const void *buffer, size_t size);

/* Sets the state to the combination of n consecutive states, of which it may be the first. Returns
   0, or BAD_CHECKPOINT with the state unchanged if one belongs to another model. */
FASTLVQ_API int fastlvq_merge_states(fastlvq_model *model, const void *states, size_t n);
#endif

#ifdef __cplusplus
}
#endif
#endif
