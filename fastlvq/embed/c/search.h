/* The searches of typed_search.h, for models of either type. */
#ifndef FASTLVQ_SEARCH_H
#define FASTLVQ_SEARCH_H

#define lane float
#include "typed_search.h"
#define lane double
#include "typed_search.h"

#define SEARCH(function, ...) \
    (MODEL(real_bytes) == 4 ? function##_float(model, __VA_ARGS__) \
                            : function##_double(model, __VA_ARGS__))

#endif
