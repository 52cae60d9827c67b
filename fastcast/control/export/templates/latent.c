#define FILTERED_ROWS ${filtered_rows} /* the filter has settled long before so many */

static void start_from_mean(estimate *now) {
  for (long k = 0; k < WIDTH; ++k) now->y[k] = PRIOR_MEAN[k];
  forget(now);
}

int ${name}_reset(${name}_state *state, const real *u) {
  if (!all_finite(u, INPUTS)) return 1;
  for (long t = 0; t < ${u_depth}; ++t) copy(state->now.u + t * INPUTS, u, INPUTS);
  start_from_mean(&state->now);
  return 0;
}

int ${name}_init(${name}_state *state, const real *y_past, const real *u_past, long rows) {
  /* Outputs whose inputs are not all given are left out, as long as enough remain. */
  long count = rows - ${u_depth}, measured = 0;
  if (rows < ${NAME}_FEWEST_ROWS) return 1;
  if (count < ${NAME}_FEWEST_ROWS) count = ${NAME}_FEWEST_ROWS;
  if (count > FILTERED_ROWS) count = FILTERED_ROWS;
  for (long i = (rows - count) * OUTPUTS; i < rows * OUTPUTS; ++i) measured += !isnan(y_past[i]);
  if (!measured) return 1;

  const estimate before = state->now;
  start_from_mean(&state->now);
  for (long t = rows - count - ${u_depth}, i = 0; t < rows; ++t, i += INPUTS) {
    const real *u = INPUTS ? u_past + (t < 0 ? 0 : t) * INPUTS : u_past;
    const int is_filtered = t >= rows - count;
    if (!is_filtered) copy(state->now.u + i, u, INPUTS);
    if (is_filtered ? ${name}_observe(state, y_past + t * OUTPUTS, u) : !all_finite(u, INPUTS)) {
      state->now = before;
      return 1;
    }
  }
  return 0;
}

int ${name}_predict(${name}_state *state, const real *u, real *y) {
  estimate *now = &state->now;
  if (!all_finite(u, INPUTS)) return 1;
  copy(now->u + U_NOW, u, INPUTS);
  if (advance(now->y + Y_NOW, now->u + U_NOW, state->terms)) return 1;
  decode(y, now->y + Y_NOW);
  return 0;
}

int ${name}_step(${name}_state *state, const real *u, real *y) {
  if (${name}_predict(state, u, y)) return 1;
  correct(state, 0);
  commit(state->now.y, state->now.u);
  return 0;
}

int ${name}_observe(${name}_state *state, const real *y, const real *u) {
  real predicted[OUTPUTS];
  for (long k = 0; k < OUTPUTS; ++k) {
    if (y[k] < -LIMIT || y[k] > LIMIT) return 1;
  }
  if (${name}_predict(state, u, predicted)) {
    /* An estimate that has diverged starts again; and if need be the past inputs too, since a wild
     * one among them would refuse every later row. */
    const estimate before = state->now;
    start_from_mean(&state->now);
    if (${name}_predict(state, u, predicted) &&
        (${name}_reset(state, u) || ${name}_predict(state, u, predicted))) {
      state->now = before;
      return 1;
    }
  }
  correct(state, y);
  commit(state->now.y, state->now.u);
  return 0;
}
