static void hold(controller *c, const real *controls) {
  for (long i = 0; i < VARIABLES; ++i) {
    c->plan[i] = controls ? controls[i % CONTROLS] : c->last[INPUT_OF[i % CONTROLS]];
  }
  make_feasible(c, c->plan);
}

/* Tries the warm start, then holding the last controls, then the middle of their training range.
 * If all diverge, it returns 0 and leaves the controls held. */
static int first_plan(controller *c) {
  make_feasible(c, c->plan);
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (!predict(c, c->plan, c->work.prediction, 1)) return 1;
    hold(c, attempt == 1 ? U_CENTRE : 0);
  }
  return 0;
}

static void step_toward_solution(const controller *c, real length, real *plan) {
  for (long i = 0; i < VARIABLES; ++i) {
    plan[i] = c->plan[i] + length * (c->work.x[i] - c->work.start[i]) * U_SPREAD[i % CONTROLS];
  }
  make_feasible(c, plan);
}

/* Gauss-Newton steps with a line search. What a step falls short by measures the model's own
 * curvature, and damps the next. A small step proves nothing while that damping is large. */
static int gauss_newton(controller *c) {
  workspace *w = &c->work;
  real *reached_outputs = w->change, *reached_x = w->descent, damping = 0;
  if (!first_plan(c)) return ${NAME}_DIVERGED;
  while (c->iterations < MAX_ITERATIONS) {
    if (c->iterations++) predict(c, c->plan, w->prediction, 1);
    distances(c, c->plan, w->start);
    w->damping = damping + LEAST_DAMPING;
    const real cost = cost_of(w, w->start, w->prediction);
    const int is_optimal = minimise(c, cost), is_damped = damping > TRUSTED_DAMPING;
    const real promised = cost - cost_of(w, w->x, w->outputs);
    const int is_flat = magnitude(promised) < COST_TOLERANCE * cost;
    real longest = 0, square = 0, length = 1, reached;
    for (long i = 0; i < VARIABLES; ++i) {
      const real move = magnitude(w->x[i] - w->start[i]);
      longest = move > longest ? move : longest, square += move * move;
    }
    if (!isfinite(square + promised)) return ${NAME}_DIVERGED;
    damping = 0;
    if (longest < STEP_TOLERANCE) {
      if (is_damped) continue;
      step_toward_solution(c, 1, c->plan);
      copy(w->prediction, w->outputs, ROWS);
      return is_optimal ? ${NAME}_OK : ${NAME}_UNCONVERGED;
    }

    for (int trial = 0;; ++trial) {
      const real fall = magnitude(promised) * length;
      step_toward_solution(c, length, w->trial);
      distances(c, w->trial, reached_x);
      const int has_diverged = predict(c, w->trial, reached_outputs, 0);
      reached = has_diverged ? INFINITY : cost_of(w, reached_x, reached_outputs);
      if (reached < cost - SUFFICIENT_DECREASE * fall) break;
      if (trial == MOST_TRIALS) return ${NAME}_UNCONVERGED;
      if (is_flat || length * longest < STEP_TOLERANCE) {
        return is_optimal && promised > -COST_TOLERANCE * cost ? ${NAME}_OK : ${NAME}_UNCONVERGED;
      }
      length *= clipped(fall / (reached - cost + 2 * fall), 0.1f, 0.5f);
    }
    for (long r = 0; r < ROWS; ++r) {
      w->outputs[r] = w->prediction[r] + length * (w->outputs[r] - w->prediction[r]);
    }
    const real missed = reached - cost_of(w, reached_x, w->outputs);
    const real rate = length < 1 ? length : clipped(magnitude(missed / promised), FASTEST_RATE, 1);
    const int is_done = is_flat || rate * longest < STEP_TOLERANCE;
    copy(c->plan, w->trial, VARIABLES);
    copy(w->prediction, reached_outputs, ROWS);
    if (is_done && is_optimal && !is_damped) return ${NAME}_OK;
    if (missed > 0 && !is_done) damping = missed / (length * length * square);
  }
  return ${NAME}_UNCONVERGED;
}

static inline real in_spreads(long j, real y) { return (y - Y_ORIGIN[j]) / Y_SPREAD[j]; }

/* Writes what the observer measures, with NaN for what is missing. Returns whether nothing is. */
static int reduce(const real *y, real *row) {
  int is_whole = 1;
  for (long k = 0; k < OUTPUTS; ++k) {
#if HAS_REDUCER
    row[k] = REDUCER[k][0];
    for (long j = 0; j < CHANNELS; ++j) row[k] += REDUCER[k][1 + j] * in_spreads(j, y[j]);
#else
    row[k] = y[k];
#endif
    if (!(magnitude(row[k]) <= LIMIT)) row[k] = NAN, is_whole = 0;
  }
  return is_whole;
}

int ${name}_init(controller *c, const real *y_past, const real *u_past, long rows) {
  /* As in the observer's own start, outputs whose inputs are not all given are left out. */
  const long first = smaller(${u_depth}, rows - ${NAME}_FEWEST_ROWS);
  int has_measured = 0;
  if (first < 0 || !all_finite(u_past, rows * INPUTS)) return 1;
  ${name}_observer_reset(&c->observer, u_past);
  for (long t = 0; t < rows; ++t) {
    real row[OUTPUTS], *past = c->observer.now.u;
    reduce(y_past + t * CHANNELS, row);
    if (t < first) {
      copy(past + U_NOW, u_past + t * INPUTS, INPUTS);
      copy(past, past + INPUTS, U_NOW);
      continue;
    }
    if (${name}_observer_observe(&c->observer, row, u_past + t * INPUTS)) return 1;
    for (long k = 0; k < OUTPUTS; ++k) has_measured |= !isnan(row[k]);
  }
  copy(c->last, u_past + (rows - 1) * INPUTS, INPUTS);
  clear(c->residual, CHANNELS);
  c->iterations = c->elapsed = c->is_blind = 0;
  hold(c, 0);
  return !has_measured;
}

int ${name}_solve(controller *c, const real *setpoint, long setpoint_rows, const real *measured,
    long measured_rows, real *u) {
  workspace *w = &c->work;
  const long others = INPUTS - CONTROLS;
  const int is_given = setpoint_rows > 0 && all_finite(setpoint, setpoint_rows * CHANNELS) &&
                       all_finite(measured, measured_rows * others);
  int status = ${NAME}_NO_MEASUREMENT;
  for (long i = 0; i < VARIABLES; ++i) {
    c->plan[i] = c->plan[reach(i / CONTROLS + c->elapsed) - CONTROLS + i % CONTROLS];
  }
  c->iterations = c->elapsed = 0;
  copy(w->u, c->observer.now.u, U_NOW);
  for (long t = 0; t < STEPS; ++t) {
    real *row = w->u + U_NOW + t * INPUTS;
    copy(row, c->last, INPUTS);
    for (long k = 0; is_given && measured_rows > 0 && k < others; ++k) {
      row[INPUT_OF[CONTROLS + k]] = measured[smaller(t, measured_rows - 1) * others + k];
    }
    for (long j = 0; is_given && j < CHANNELS; ++j) {
      const real target = in_spreads(j, setpoint[smaller(t, setpoint_rows - 1) * CHANNELS + j]);
      w->target[t * CHANNELS + j] = clipped(target, LEAST_TARGET[j], MOST_TARGET[j]);
    }
  }
  if (is_given) status = gauss_newton(c);
  if (!is_given) hold(c, 0);
  copy(u, w->u + U_NOW, INPUTS);
  for (long k = 0; k < CONTROLS; ++k) u[INPUT_OF[k]] = c->plan[k];
  if (c->is_blind && status != ${NAME}_DIVERGED) return ${NAME}_NO_MEASUREMENT;
  for (long j = 0, r = ROWS - CHANNELS; status == ${NAME}_OK && j < CHANNELS; ++j, ++r) {
    if (magnitude(w->prediction[r] - w->target[r]) > BAND[j]) status = ${NAME}_OUT_OF_REACH;
  }
  return status;
}

void ${name}_observe(controller *c, const real *y, const real *u) {
  real row[OUTPUTS], *past = c->observer.now.u;
  const int is_whole = reduce(y, row);
  for (long i = 0; i < INPUTS; ++i) {
    if (PLACE_OF[i] < CONTROLS) c->last[i] = c->plan[reach(c->elapsed) - CONTROLS + PLACE_OF[i]];
    if (isfinite(u[i])) c->last[i] = u[i];
  }
  c->is_blind = !(is_whole && all_finite(u, INPUTS));
  c->elapsed = smaller(c->elapsed + 1, HORIZON);
  /* The running mean of the part of the outputs that a reducer cannot represent. */
  for (long j = 0; HAS_REDUCER && is_whole && j < CHANNELS; ++j) {
    real rest = in_spreads(j, y[j]);
    for (long k = 0; k < OUTPUTS; ++k) rest -= OUTPUT[j][k] * (row[k] - ORIGIN[LATENT + k]);
    c->residual[j] += RESIDUAL_RATE * (rest - c->residual[j]);
  }
  if (!${name}_observer_observe(&c->observer, row, c->last)) return;
  /* The input joins the history even if no state survives it, so that it can leave again. */
  copy(past + U_NOW, c->last, INPUTS);
  copy(past, past + INPUTS, U_NOW);
}
