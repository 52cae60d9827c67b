/* The controller. It predicts with the observer's model, whose disturbances stay as they are. Costs
 * are in units of the dearest move or error of one spread. */
typedef ${name}_controller controller;
typedef ${name}_work workspace;

#define CHANNELS ${NAME}_OUTPUTS
#define CONTROLS ${NAME}_CONTROLS
#define HORIZON ${NAME}_HORIZON
#define STEPS ${NAME}_STEPS
#define VARIABLES (HORIZON * CONTROLS)
#define ROWS (STEPS * CHANNELS)
#define HAS_REDUCER ${has_reducer}
#define BOUNDS_OUTPUTS ${bounds_outputs}
#define MAX_ITERATIONS ${max_iterations}
${constants}

${control_tables}

static inline long smaller(long a, long b) { return a < b ? a : b; }
static inline real magnitude(real a) { return a < 0 ? -a : a; }

static inline real clipped(real value, real low, real high) {
  return value < low ? low : value > high ? high : value;
}

static inline real inner(const real *a, const real *b, long n) {
  real sum = 0;
  for (long i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

static inline void add_scaled(real *to, real by, const real *from, long n) {
  if (by == 0) return;
  for (long i = 0; i < n; ++i) to[i] += by * from[i];
}

static inline void clear(real *to, long n) {
  for (long i = 0; i < n; ++i) to[i] = 0;
}

/* The variables that the rows of a step can depend on. */
static inline long reach(long step) { return smaller(step + 1, HORIZON) * CONTROLS; }

/* Clips each control to its rate and then to its range, which wins if the two disagree. */
static void make_feasible(const controller *c, real *plan) {
  for (long k = 0; k < CONTROLS; ++k) {
    real before = c->last[INPUT_OF[k]];
    for (long i = k; i < VARIABLES; i += CONTROLS) {
      const real moved = clipped(plan[i], before + DU_LOW[k], before + DU_HIGH[k]);
      before = plan[i] = clipped(moved, U_LOW[k], U_HIGH[k]);
    }
  }
}

/* A control's distance from the one last applied, in spreads. */
static inline real distance(const controller *c, long k, real value) {
  return (value - c->last[INPUT_OF[k]]) / U_SPREAD[k];
}

static void distances(const controller *c, const real *plan, real *x) {
  for (long i = 0; i < VARIABLES; ++i) x[i] = distance(c, i % CONTROLS, plan[i]);
}

static real cost_of(const workspace *w, const real *x, const real *outputs) {
  real total = 0;
  for (long r = 0; r < ROWS; ++r) {
    const long j = r % CHANNELS;
    const real error = outputs[r] - w->target[r];
    const real excess = outputs[r] - clipped(outputs[r], Y_LOW[j], Y_HIGH[j]);
    total += Y_WEIGHT[j] * error * error + PENALTY[j] * excess * excess;
  }
  for (long i = 0; i < VARIABLES; ++i) {
    const real move = x[i] - (i < CONTROLS ? 0 : x[i - CONTROLS]);
    total += DU_WEIGHT[i % CONTROLS] * move * move;
  }
  return total;
}

/* The chain rule for the step that `advance` has just made. */
static void chain_slopes(controller *c, long t) {
  workspace *w = &c->work;
  real(*before)[VARIABLES] = w->sensitivity[t % 2], (*now)[VARIABLES] = w->sensitivity[1 - t % 2];
  find_slopes(c->observer.slopes, c->observer.terms, c->observer.work);
  for (long k = 0; k < WIDTH; ++k) {
    const real *slopes = c->observer.slopes[k];
    clear(now[k], reach(t));
    for (long i = 0; i < MOVED_STATES; ++i) add_scaled(now[k], slopes[i], before[i], reach(t - 1));
    for (long i = Y_TAPS; i < TAPS; ++i) {
      const long lag = (INPUTS - 1 - TAP[i]) / INPUTS, control = PLACE_OF[TAP[i] + lag * INPUTS];
      if (control >= CONTROLS || lag > t) continue;
      now[k][smaller(t - lag, HORIZON - 1) * CONTROLS + control] += slopes[i] * U_SPREAD[control];
    }
  }
  for (long j = 0; j < CHANNELS; ++j) {
    real *row = w->jacobian[t * CHANNELS + j];
    clear(row, VARIABLES);
    for (long k = 0; k < OUTPUTS; ++k) add_scaled(row, OUTPUT[j][k], now[LATENT + k], reach(t));
  }
}

/* Writes a plan's outputs and, if asked, their Jacobian. Returns 1 if it diverged. */
static int predict(controller *c, const real *plan, real *outputs, int with_slopes) {
  wide rows[2 * WIDTH];
  real *u = c->work.u + U_NOW;
  for (long k = 0; k < WIDTH; ++k) rows[k] = c->observer.now.y[k];
  for (long t = 0; t < STEPS; ++t, u += INPUTS) {
    for (long k = 0; k < CONTROLS; ++k) u[INPUT_OF[k]] = plan[reach(t) - CONTROLS + k];
    if (advance(rows + WIDTH, u, c->observer.terms)) return 1;
    if (with_slopes) chain_slopes(c, t);
    for (long k = 0; k < WIDTH; ++k) rows[k] = rows[WIDTH + k];
    for (long j = 0; j < CHANNELS; ++j, ++outputs) {
      *outputs = c->residual[j];
      for (long k = 0; k < OUTPUTS; ++k) *outputs += OUTPUT[j][k] * narrow(rows[LATENT + k]);
    }
  }
  return 0;
}
