/* The constants that the C code shares with fastlvq's kernels, under the same names. */
#ifndef FASTLVQ_CONSTANTS_H
#define FASTLVQ_CONSTANTS_H

/* The values of the fields `task` and `method`. */
enum { CLASSIFICATION, REGRESSION, CLUSTERING };
enum { NEAREST, MIXTURE, NEIGHBORS, TREE, LOCAL_MIXTURE };

/* preprocessing.encodings */
enum { NO_ENCODING, CLAMP, LOOKUP, PHASE, WAVE };
#define MAX_SECONDS 1e15

/* probabilities.support */
enum { GAP_START, GAP_STOP, LIMIT, LOWER };
enum { RANGE_PENALTY = 6, MISSING_PENALTY, IMPUTED_CODES, IS_FROZEN, N_SUPPORT_ROWS };
#define NOT_IMPUTED (-1)
#define EXTENSION_MARGIN 0.1

/* probabilities.novelty */
#define TAIL_PERCENTILE 99
#define MIN_TAIL_FRACTION 0.1
#define MIN_TAIL_SCALE 4.9406564584124654e-324

/* probabilities.calibration, probabilities.decisions and probabilities.recalibration */
enum { INVERSE_TEMPERATURE, WIDTH, NOISE, MARGIN_EXPONENT, N_CONSTANTS };
enum { MULTIPLIERS, DISTANCE_FACTORS };
enum { INFORMATION, MARGIN, N_MOMENTS };
#define TIE_TOLERANCE 1e-9
#define SLOPE_MEAN 1.0
#define SLOPE_DEVIATION 5.0
#define MIN_SLOPE 1e-3
#define MIN_MARGIN 1e-5

/* gradient.mixture and regression.mixture */
#define LOG_LIKELIHOOD_RANGE 100.0
#define MIN_LOGIT (-50.0)
enum { RAMP_COORDINATE, RAMP_START, RAMP_SLOPE, RAMP_COEFFICIENTS };

/* tree.nodes */
enum { BY_MISSING = -3, DESCENDING, ASCENDING };
enum { NO_SIDE = -1, LEFT, RIGHT };

/* online.rules. Those from LVQ2 on update two prototypes. */
enum { LVQ1, OLVQ1, LVQ2, LVQ21, LVQ3, DSM };
#define WARM_UP_RATE 0.3

/* one_row.states and one_row.learning */
enum {
    FINGERPRINT, CAPACITY, N_PROTOTYPES, STEP_COUNT, N_CALIBRATION_ROWS, N_NOVELTY_SCORES,
    N_RECENT_ROWS, N_DIGESTS, N_UNMERGED_ROWS, UNMERGED_STEPS, N_COUNTERS
};
enum { ID, LAST_WIN, UNMERGED_WINS, N_USAGE_COLUMNS };
#define NOVEL_TYPICALITY 0.01
#define DISTANT_TYPICALITY 1e-4

/* simd.tiles, neighbors.duplicates, and the sizes of the windows in fastlvq.models */
#define TILE_BYTES 64
#define MAX_PROTOTYPES 16777216
#define DIGEST_MULTIPLIER 0x9E3779B97F4A7C15u
#define CALIBRATION_ROWS 1000
#define REMEMBERED_ROWS 2000

#endif
