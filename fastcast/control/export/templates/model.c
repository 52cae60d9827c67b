/* See ${name}.h. */
#include "${name}.h"

#include <math.h>

typedef ${name}_real real;

#define OUTPUTS ${NAME}_OUTPUTS
#define INPUTS ${NAME}_INPUTS
#define STATES ${states} /* the channels of y, after any reduction */
#define Y_NOW (${NAME}_Y_PAST * STATES)
#define U_NOW (${NAME}_U_PAST * INPUTS)
#define Y_TAPS ${y_taps}
#define TAPS ${taps}
#define PRODUCTS ${products}
#define NODES ${nodes}
#define TERMS (1 + TAPS + PRODUCTS + NODES)
#define DIFFERENCE ${difference}
#define REDUCED ${reduced}
#define LIMIT ${limit}
#define ACTIVATION(z) (${activation})

${tables}

/* Four independent sums run in parallel. A C compiler may not reorder one sum to do that. */
static inline real dot(const real *a, const real *b, long n) {
  real sums[4] = {0, 0, 0, 0};
  const long whole = n - n % 4;
  for (long i = 0; i < whole; i += 4) {
    sums[0] += a[i] * b[i];
    sums[1] += a[i + 1] * b[i + 1];
    sums[2] += a[i + 2] * b[i + 2];
    sums[3] += a[i + 3] * b[i + 3];
  }
  for (long i = whole; i < n; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static void copy(real *to, const real *from, long n) {
  for (long i = 0; i < n; ++i) to[i] = from[i];
}

static int all_finite(const real *values, long n) {
  for (long i = 0; i < n; ++i) {
    if (!isfinite(values[i])) return 0;
  }
  return 1;
}

static void encode(real *to, const real *y) {
#if REDUCED
  for (long k = 0; k < STATES; ++k) to[k] = ENCODER[k][0] + dot(ENCODER[k] + 1, y, OUTPUTS);
#else
  copy(to, y, OUTPUTS);
#endif
}

static void decode(real *y, const real *from) {
#if REDUCED
  for (long k = 0; k < OUTPUTS; ++k) y[k] = DECODER[k][0] + dot(DECODER[k] + 1, from, STATES);
#else
  copy(y, from, OUTPUTS);
#endif
}

/* terms = 1, the scaled lagged values, then their products or the hidden layer. */
static void expand(${name}_state *state) {
  real *x = state->terms + 1;
  state->terms[0] = 1;
  for (long i = 0; i < TAPS; ++i) {
    const real value = i < Y_TAPS ? state->y[TAP[i]] : state->u[TAP[i]];
    x[i] = (value - SCALING[0][i]) * SCALING[1][i] + SCALING[2][i];
  }
#if PRODUCTS
  for (long i = 0; i < PRODUCTS; ++i) x[TAPS + i] = x[FACTORS[i][0]] * x[FACTORS[i][1]];
#endif
#if NODES
  for (long i = 0; i < NODES; ++i) x[TAPS + i] = dot(HIDDEN[i], state->terms, 1 + TAPS);
  for (long i = TAPS; i < TAPS + NODES; ++i) x[i] = ACTIVATION(x[i]);
#endif
}

static void commit(${name}_state *state) {
  copy(state->y, state->y + STATES, Y_NOW);
  copy(state->u, state->u + INPUTS, U_NOW);
}

int ${name}_init(${name}_state *state, const real *y_past, const real *u_past) {
  if (!all_finite(y_past, ${NAME}_Y_PAST * OUTPUTS) || !all_finite(u_past, U_NOW)) return 1;
  for (long t = 0; t < ${NAME}_Y_PAST; ++t) encode(state->y + t * STATES, y_past + t * OUTPUTS);
  copy(state->u, u_past, U_NOW);
  return 0;
}

int ${name}_predict(${name}_state *state, const real *u, real *y) {
  real *next = state->y + Y_NOW;
  if (!all_finite(u, INPUTS)) return 1;
  copy(state->u + U_NOW, u, INPUTS);
  expand(state);
  for (long k = 0; k < STATES; ++k) {
    next[k] = dot(READOUT[k], state->terms, TERMS);
#if DIFFERENCE
    next[k] += next[k - STATES];
#endif
    if (!(next[k] >= -LIMIT && next[k] <= LIMIT)) return 1;
  }
  decode(y, next);
  return 0;
}

int ${name}_step(${name}_state *state, const real *u, real *y) {
  if (${name}_predict(state, u, y)) return 1;
  commit(state);
  return 0;
}

int ${name}_observe(${name}_state *state, const real *y, const real *u) {
  if (!all_finite(y, OUTPUTS) || !all_finite(u, INPUTS)) return 1;
  encode(state->y + Y_NOW, y);
  copy(state->u + U_NOW, u, INPUTS);
  commit(state);
  return 0;
}
