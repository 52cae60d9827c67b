/* Checks ${name}.c against fastcast, on the model's example rows and in a long free run:
 *
 *     cc -std=c99 ${name}.c ${name}_selftest.c -lm && ./a.out
 */
#include <math.h>
#include <stdio.h>

#include "${name}.h"

typedef ${name}_real real;

#define OUTPUTS ${NAME}_OUTPUTS
#define INPUTS ${NAME}_INPUTS
#define Y_START ${y_start}
#define U_START ${u_start}
#define ROWS ${rows}
#define STEPS ${steps}
#define HOLD ${hold}
#define EVERY ${every}
#define IS_TOO_COARSE ${is_too_coarse} /* 1 if the export found that a real cannot hold it */

/* Y and U hold the rows that start the model, then ROWS more. The free run holds each row of
 * LEVELS for HOLD steps, and RUN has its outputs after EVERY steps, again and again. */
${vectors}

static int mismatches(const char *part, long t, const real *y, const real *expected,
                      const real *tolerance) {
  int count = 0;
  for (long k = 0; k < OUTPUTS; ++k) {
    const real error = y[k] - expected[k];
    if (error >= -tolerance[k] && error <= tolerance[k]) continue;
    printf("${name}: %s %ld, output %ld is off by %g\n", part, t, k, (double)error);
    ++count;
  }
  return count;
}

static int example_fails(void) {
  static ${name}_state state, trial;
  real y[OUTPUTS];
  int failures = ${start_example};
  for (long t = 0; t < ROWS; ++t) {
    const real *u = U + (U_START + t) * INPUTS;
    trial = state;
    if (${name}_step(&trial, u, y)) return puts("${name}: a step failed"), 1;
    failures += mismatches("row", t, y, EXPECTED + t * OUTPUTS, TOLERANCE);
    failures += ${name}_observe(&state, Y + (Y_START + t) * OUTPUTS, u);
  }
  return failures != 0;
}

static int free_run_fails(void) {
  static ${name}_state state;
  real y[OUTPUTS];
  if (${start_run}) return 1;
  for (long t = 0; t < STEPS; ++t) {
    const long at = t / EVERY * OUTPUTS;
    if (${name}_step(&state, LEVELS + t / HOLD * INPUTS, y)) {
      return puts("${name}: the free run diverged"), 1;
    }
    if ((t + 1) % EVERY) continue;
    if (mismatches("free-run step", t, y, RUN + at, RUN_TOLERANCE + at)) return 1;
  }
  return 0;
}

int main(void) {
  const int failures = example_fails() + free_run_fails() + IS_TOO_COARSE;
  printf("${name}: ran %d example rows and a free run of %d steps\n", ROWS, STEPS);
  if (IS_TOO_COARSE) puts("${name}: ${real} has too few digits for this model");
  puts(failures ? "${name}: self-test FAILED" : "${name}: self-test passed");
  return failures != 0;
}
