/* A C host of the model that export_model.py writes. */
#include <stdio.h>

#include "flow.h"

int main(void)
{
    const double cells[][FLOW_N_VALUES] = {{0.05, 0.01}, {0.8, 0.04}};
    for (int i = 0; i < 2; i++) {
        const int regime = flow_predict(cells[i]);
        puts(regime < 0 ? "invalid" : flow_label(regime));
    }
    return 0;
}
