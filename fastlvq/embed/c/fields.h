/* Access to the fields of the `model` in scope, and to its state. */
#ifndef FASTLVQ_FIELDS_H
#define FASTLVQ_FIELDS_H

#include "arithmetic.h"
#include "constants.h"
#include "fastlvq_runtime.h"

/* `raw` holds the values of a row, and `real` its transformed coordinates. An exported model
   defines both as its own types. The runtime holds doubles, and rounds them if the model's are
   floats, which gives the results of float arithmetic. */
#ifdef FASTLVQ_EXPORTED
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-parameter" /* `model`, wherever it has no state */
#endif
#define MODEL(field) FIELD_##field
#define STATE(field) model->state->field
#define HAS_STATE (MODEL(capacity) > 0 && model->state != NULL)
#else
typedef double raw;
typedef double real;
#define MODEL(field) model->field
#define STATE(field) model->state.field
#define HAS_STATE (STATE(counters) != NULL)
#endif
#define ROUND(type, bytes, x) ((bytes) < (int)sizeof(type) ? (type)(float)(x) : (type)(x))
#define TO_RAW(x) ROUND(raw, MODEL(raw_bytes), x)
#define TO_REAL(x) ROUND(real, MODEL(real_bytes), x)

/* The current version of an array that learning changes, and of one of its entries. */
#define LEARNT(field) (HAS_STATE ? STATE(field) : MODEL(field))
#define LEARNT_TILES(field) (HAS_STATE ? (const void *)STATE(field) : (const void *)MODEL(field))
#define LEARNT_ENTRY(field, index) (HAS_STATE ? STATE(field)[index] : MODEL(field)[index])
#define LABEL(m) ((int)LEARNT_ENTRY(labels, m))
#define PROTOTYPE_COUNT (HAS_STATE ? (int)STATE(counters)[N_PROTOTYPES] : MODEL(n_prototypes))

/* The length of an array on the stack: constant if exported, and otherwise variable. */
#define WORKSPACE(length) ((length) > 1 ? (length) : 1)

/* Prototypes are stored in tiles of `lanes`, coordinate by coordinate. This is the offset of
   prototype m in tiles with `columns` columns. Its values are `lanes` apart. */
#define TILE_OFFSET(m, columns, lanes) \
    ((size_t)(m) / (lanes) * (size_t)(columns) * (lanes) + (size_t)(m) % (lanes))
#define TILE_LANES (MODEL(real_bytes) == 4 ? 16 : 8)

/* Read and write an array of floats or doubles, according to real_bytes. */
static INLINED real get_real(const fastlvq_model *model, const void *array, size_t index)
{
    if (MODEL(real_bytes) == 4)
        return ((const float *)array)[index];
    return (real)((const double *)array)[index];
}

static INLINED void set_real(const fastlvq_model *model, void *array, size_t index, double value)
{
    if (MODEL(real_bytes) == 4)
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

/* Return the index of column j of prototype m in such an array. */
static INLINED size_t locate_value(const fastlvq_model *model, int m, int columns, int j)
{
    return TILE_OFFSET(m, columns, TILE_LANES) + (size_t)j * TILE_LANES;
}

#endif
