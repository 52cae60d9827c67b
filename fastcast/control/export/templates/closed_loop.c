/* Checks ${name}.c against fastcast in a closed loop:
 *
 *     cc -std=c99 ${name}.c ${name}_selftest.c -lm && ./a.out
 *
 * The plant is the model with a load on its inputs, of which the controller is not told. The set
 * point changes halfway, and one measurement is lost.
 */
#include <math.h>
#include <stdio.h>

#include "${name}.h"

typedef ${name}_real real;

#define OUTPUTS ${NAME}_OUTPUTS
#define INPUTS ${NAME}_INPUTS
#define COLUMNS ${NAME}_OBSERVER_OUTPUTS
#define PAST ${past}
#define TICKS ${ticks}
#define LOST ${lost}
#define TURN ${turn}
#define IS_TOO_COARSE ${is_too_coarse} /* whether a real cannot resolve the signals */

/* EXPECTED has each tick's outputs and inputs. DECODER maps the plant's columns to outputs. */
${vectors}

static int fails(const char *what, long tick) {
  return printf("${name}: self-test FAILED: %s at tick %ld\n", what, tick), 1;
}

int main(void) {
  static ${name}_controller controller;
  static ${name}_observer_state plant;
  real row[OUTPUTS + INPUTS], *y = row, *u = row + OUTPUTS, before[INPUTS];
  if (IS_TOO_COARSE) return fails("too few digits", 0);
  if (${name}_init(&controller, Y_PAST, U_PAST, PAST)) return fails("no start", 0);
  plant = controller.observer;
  for (long k = 0; k < INPUTS; ++k) before[k] = U_PAST[(PAST - 1) * INPUTS + k];
  for (long t = 0; t < TICKS; ++t) {
    real loaded[INPUTS], columns[COLUMNS];
    const int status = ${name}_solve(&controller, SETPOINTS[t >= TURN], 1, 0, 0, u);
    if (t == LOST + 1 && status < ${NAME}_NO_MEASUREMENT) return fails("a wrong status", t);
    for (long k = 0; k < INPUTS; ++k) {
      const int is_slow = u[k] >= before[k] + RATES[0][k] && u[k] <= before[k] + RATES[1][k];
      if (t && !is_slow) return fails("a move out of bounds", t);
      if (u[k] < RANGES[0][k] || u[k] > RANGES[1][k]) return fails("an input out of bounds", t);
      before[k] = u[k], loaded[k] = u[k] + LOAD[k];
    }
    if (${name}_observer_step(&plant, loaded, columns)) return fails("the plant diverged", t);
    for (long j = 0; j < OUTPUTS; ++j) {
      y[j] = DECODER[j][0];
      for (long k = 0; k < COLUMNS; ++k) y[j] += DECODER[j][1 + k] * columns[k];
    }
    for (long k = 0; k < OUTPUTS + INPUTS; ++k) {
      const real error = row[k] - EXPECTED[t][k];
      if (error >= -TOLERANCE[k] && error <= TOLERANCE[k]) continue;
      printf("${name}: column %ld is off by %g\n", k, (double)error);
      return fails("a wrong value", t);
    }
    if (t == LOST) y[0] = NAN;
    ${name}_observe(&controller, y, u);
  }
  puts("${name}: self-test passed");
  return 0;
}
