/* Checks ${name}.c against fastcast, on the model's example rows:
 *
 *     cc -std=c99 ${name}.c ${name}_selftest.c -lm && ./a.out
 */
#include <stdio.h>

#include "${name}.h"

typedef ${name}_real real;

#define ROWS ${rows}
#define OUTPUTS ${NAME}_OUTPUTS
#define INPUTS ${NAME}_INPUTS

/* Y and U hold the past that starts the model, then ROWS more rows. */
${vectors}

int main(void) {
  static ${name}_state state, trial;
  real y[OUTPUTS];
  int failures = ${name}_init(&state, Y, U);
  for (long t = 0; t < ROWS; ++t) {
    const real *u = U + (${NAME}_U_PAST + t) * INPUTS;
    trial = state;
    if (${name}_step(&trial, u, y)) return puts("${name}: a step failed"), 1;
    for (long k = 0; k < OUTPUTS; ++k) {
      const real error = y[k] - EXPECTED[t][k];
      if (error >= -TOLERANCE[k] && error <= TOLERANCE[k]) continue;
      printf("${name}: row %ld, output %ld is off by %g\n", t, k, (double)error);
      ++failures;
    }
    failures += ${name}_observe(&state, Y + (${NAME}_Y_PAST + t) * OUTPUTS, u);
  }
  puts(failures ? "${name}: self-test FAILED" : "${name}: self-test passed");
  return failures != 0;
}
