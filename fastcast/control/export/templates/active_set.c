/* Minimises the cost of the linearised prediction by a primal active-set method. Every iterate is
 * within the bounds and better than the one before.
 *
 * A control at a bound is pinned, and one at its rate bound is linked to the step before. Linked
 * steps move as a block, which stands still if one of them is pinned. An output beyond a soft bound
 * is pressed: its penalty is part of the Hessian H. Each mark is -1 or 1 for the side, or 0.
 *
 * The rows V of `basis` span the free blocks with V H V' = I, so Newton's step is -V' V g. */
#define PINNED (w->marks)
#define LINKED (w->marks + VARIABLES)
#define PRESSED (w->marks + 2 * VARIABLES)

/* Sets `weights` to V a, and returns its square. */
static real project(workspace *w, const real *a) {
  for (long i = 0; i < w->rank; ++i) w->weights[i] = inner(w->basis[i], a, w->extent);
  return inner(w->weights, w->weights, w->rank);
}

/* Writes V' weights. */
static void combine(const workspace *w, real *to) {
  clear(to, VARIABLES);
  for (long i = 0; i < w->rank; ++i) add_scaled(to, w->weights[i], w->basis[i], w->extent);
}

/* Adds by * weights weights' V to V. */
static void stretch(workspace *w, real by) {
  combine(w, w->sum);
  for (long i = 0; i < w->rank; ++i) add_scaled(w->basis[i], by * w->weights[i], w->sum, w->extent);
}

/* Frees the direction that moves one control's steps from `first` to `last` together. */
static void free_block(workspace *w, long first, long last) {
  real whole = 0, *row = w->basis[w->rank];
  if (w->rank == VARIABLES) return;
  if (last >= w->extent) w->extent = last + 1;
  clear(w->sum, w->extent);
  for (long i = first; i <= last; i += CONTROLS) add_scaled(w->sum, 1, w->hessian[i], w->extent);
  for (long i = first; i <= last; i += CONTROLS) whole += w->sum[i];
  const real rest = clipped(whole - project(w, w->sum), LEAST_CURVATURE * whole, whole);
  const real scale = 1 / sqrt${f}(rest);
  combine(w, row);
  for (long i = first; i <= last; i += CONTROLS) row[i] -= 1;
  for (long i = 0; i < w->extent; ++i) row[i] *= -scale;
  ++w->rank;
}

/* Fixes a variable, or its move. A Householder reflection leaves the last row as the only one that
 * changes it. */
static void fix(workspace *w, long variable, int is_move) {
  for (long i = 0; i < w->rank; ++i) {
    w->weights[i] = w->basis[i][variable] - (is_move ? w->basis[i][variable - CONTROLS] : 0);
  }
  const real square = inner(w->weights, w->weights, w->rank);
  if (!(square > 0)) return;
  const real last = w->weights[w->rank - 1], norm = (last < 0 ? -1 : 1) * sqrt${f}(square);
  w->weights[w->rank - 1] += norm;
  stretch(w, -1 / (square + norm * last));
  --w->rank;
}

static void add_to_hessian(workspace *w, long r, real weight) {
  const long n = reach(r / CHANNELS);
  const real *row = w->jacobian[r];
  for (long i = 0; i < n; ++i) add_scaled(w->hessian[i], weight * row[i], row, i + 1);
}

/* Sums are made in the lower triangle, and copied to the upper one. */
static void mirror_hessian(workspace *w) {
  for (long i = 0; i < VARIABLES; ++i) {
    for (long j = 0; j < i; ++j) w->hessian[j][i] = w->hessian[i][j];
  }
}

/* Adds an output's penalty, or takes it away. Returns 0 if the rest would be mostly rounding. */
static int add_curvature(workspace *w, long r, real weight) {
  const real kept = 1 + weight * project(w, w->jacobian[r]);
  if (!(kept > LEAST_KEPT)) return 0;
  add_to_hessian(w, r, weight);
  mirror_hessian(w);
  stretch(w, -weight / (kept + sqrt${f}(kept)));
  return 1;
}

static real excess(const workspace *w, long r) {
  return w->outputs[r] - (PRESSED[r] > 0 ? Y_HIGH : Y_LOW)[r % CHANNELS];
}

/* Forms half the gradient and half the Hessian, and a basis of the free blocks. */
static void factor(workspace *w) {
  clear(w->gradient, VARIABLES);
  for (long i = 0; i < VARIABLES; ++i) clear(w->hessian[i], VARIABLES);
  for (long r = 0; r < ROWS; ++r) {
    const real weight = Y_WEIGHT[r % CHANNELS], penalty = PRESSED[r] ? PENALTY[r % CHANNELS] : 0;
    const real pull = weight * (w->outputs[r] - w->target[r]) + penalty * excess(w, r);
    add_scaled(w->gradient, pull, w->jacobian[r], reach(r / CHANNELS));
    add_to_hessian(w, r, weight + penalty);
  }
  for (long i = 0, before = -CONTROLS; i < VARIABLES; ++i, ++before) {
    const real weight = DU_WEIGHT[i % CONTROLS];
    const real move = weight * (w->x[i] - (before < 0 ? 0 : w->x[before]));
    w->gradient[i] += move + w->damping * (w->x[i] - w->start[i]);
    w->hessian[i][i] += weight + w->damping;
    if (before < 0) continue;
    w->gradient[before] -= move;
    w->hessian[before][before] += weight;
    w->hessian[i][before] -= weight;
  }
  mirror_hessian(w);
  w->rank = w->extent = 0;
  for (long last = 0; last < VARIABLES; ++last) {
    long first = last;
    if (last + CONTROLS < VARIABLES && LINKED[last + CONTROLS]) continue;
    while (first >= CONTROLS && !PINNED[first] && LINKED[first]) first -= CONTROLS;
    if (!PINNED[first]) free_block(w, first, last);
  }
}

static signed char side_of(real value, real low, real high, real tiny) {
  return value > high - tiny ? 1 : value < low + tiny ? -1 : 0;
}

/* Marks what holds at the start, with at most one pin in a block. */
static void mark(controller *c) {
  workspace *w = &c->work;
  copy(w->x, w->start, VARIABLES);
  copy(w->outputs, w->prediction, ROWS);
  for (long k = 0; k < CONTROLS; ++k) {
    const real first_low = clipped(c->last[INPUT_OF[k]] + DU_LOW[k], U_LOW[k], U_HIGH[k]);
    const real first_high = clipped(c->last[INPUT_OF[k]] + DU_HIGH[k], U_LOW[k], U_HIGH[k]);
    int has_pin = 0;
    for (long i = k; i < VARIABLES; i += CONTROLS) {
      const int is_first = i < CONTROLS;
      const real move = is_first ? 0 : w->x[i] - w->x[i - CONTROLS];
      w->low[i] = distance(c, k, is_first ? first_low : U_LOW[k]);
      w->high[i] = distance(c, k, is_first ? first_high : U_HIGH[k]);
      LINKED[i] = is_first ? 0 : side_of(move, MOVE_LOW[k], MOVE_HIGH[k], TINY);
      has_pin = has_pin && LINKED[i];
      PINNED[i] = has_pin ? 0 : side_of(w->x[i], w->low[i], w->high[i], TINY);
      has_pin = has_pin || PINNED[i];
    }
  }
  for (long r = 0; r < ROWS; ++r) {
    PRESSED[r] = side_of(w->outputs[r], Y_LOW[r % CHANNELS], Y_HIGH[r % CHANNELS], 0);
  }
}

/* A constraint is the place of its mark, plus one, times its side. 0 is none. */
typedef struct {
  real length;
  long met;
} stride;

static inline void limit(const workspace *w, stride *s, long at, real value, real fall, real low,
                         real high) {
  const real end = value - s->length * fall;
  if (w->marks[at] || !((end > high && fall < 0) || (end < low && fall > 0))) return;
  s->length = clipped((value - (fall < 0 ? high : low)) / fall, 0, s->length);
  s->met = fall < 0 ? at + 1 : -at - 1;
}

/* Takes Newton's step up to the first constraint in its way, and returns that. */
static long descend(workspace *w) {
  real *descent = w->descent;
  stride s = {1, 0};
  project(w, w->gradient);
  combine(w, descent);
  /* Blocks must move exactly as one, or rounding would meet constraints that already hold. */
  for (long i = 0; i < VARIABLES; ++i) {
    descent[i] = PINNED[i] ? 0 : descent[i >= CONTROLS && LINKED[i] ? i - CONTROLS : i];
  }
  for (long i = VARIABLES - 1; i >= CONTROLS; --i) {
    if (LINKED[i]) descent[i - CONTROLS] = descent[i];
  }
  for (long i = 0, before = -CONTROLS; i < VARIABLES; ++i, ++before) {
    limit(w, &s, i, w->x[i], descent[i], w->low[i], w->high[i]);
    if (before < 0) continue;
    limit(w, &s, VARIABLES + i, w->x[i] - w->x[before], descent[i] - descent[before],
          MOVE_LOW[i % CONTROLS], MOVE_HIGH[i % CONTROLS]);
  }
  for (long r = 0; r < ROWS; ++r) {
    const long j = r % CHANNELS;
    w->change[r] = inner(w->jacobian[r], descent, reach(r / CHANNELS));
    if (!BOUNDS_OUTPUTS) continue;
    limit(w, &s, 2 * VARIABLES + r, w->outputs[r], w->change[r], Y_LOW[j], Y_HIGH[j]);
  }
  add_scaled(w->outputs, -s.length, w->change, ROWS);
  add_scaled(w->x, -s.length, descent, VARIABLES);
  for (long i = 0; i < VARIABLES; ++i) {
    add_scaled(w->gradient, -s.length * descent[i], w->hessian[i], VARIABLES);
  }
  return s.met;
}

static void enforce(workspace *w, long met) {
  const long at = (met < 0 ? -met : met) - 1, r = at - 2 * VARIABLES;
  w->marks[at] = met < 0 ? -1 : 1;
  if (at < VARIABLES) w->x[at] = met < 0 ? w->low[at] : w->high[at];
  if (r < 0) fix(w, at % VARIABLES, HORIZON > 1 && at >= VARIABLES);
  if (r >= 0) add_curvature(w, r, PENALTY[r % CHANNELS]);
}

/* Lifts the penalty from outputs that are back within their bounds. Returns whether any were. */
static int relax_outputs(workspace *w) {
  int has_relaxed = 0, is_current = 1;
  for (long r = 0; BOUNDS_OUTPUTS && r < ROWS; ++r) {
    const real penalty = PENALTY[r % CHANNELS];
    if (!(PRESSED[r] * excess(w, r) < -TINY)) continue;
    add_scaled(w->gradient, -penalty * excess(w, r), w->jacobian[r], VARIABLES);
    is_current = is_current && add_curvature(w, r, -penalty);
    PRESSED[r] = 0, has_relaxed = 1;
  }
  if (!is_current) factor(w);
  return has_relaxed;
}

/* Drops the constraint whose multiplier has the wrong sign by most, if by more than `least`, and
 * returns it. The multiplier is the slope along the part of its block that it would set free. */
static long release(workspace *w, real least) {
  long best = -1, from = 0, to = 0;
  for (long first = 0; first < VARIABLES; ++first) {
    long pin = -1, last = first;
    real whole = 0, before = 0;
    if (LINKED[first]) continue;
    while (last + CONTROLS < VARIABLES && LINKED[last + CONTROLS]) last += CONTROLS;
    for (long i = first; i <= last; i += CONTROLS) {
      whole += w->gradient[i];
      if (PINNED[i]) pin = i;
    }
    if (pin >= 0 && PINNED[pin] * whole > least) {
      least = PINNED[pin] * whole, best = pin, from = first, to = last;
    }
    for (long i = first + CONTROLS; i <= last; i += CONTROLS) {
      before += w->gradient[i - CONTROLS];
      const real slope = LINKED[i] * (i <= pin ? -before : whole - before);
      if (!(slope > least)) continue;
      least = slope, best = VARIABLES + i;
      from = i <= pin ? first : i, to = i <= pin ? i - CONTROLS : last;
    }
  }
  if (best < 0) return 0;
  const long released = w->marks[best] * (best + 1);
  w->marks[best] = 0;
  free_block(w, from, to);
  return released;
}

/* Starts from `start`, and leaves `x` and `outputs`. Returns whether they are optimal. */
static int minimise(controller *c, real cost) {
  workspace *w = &c->work;
  long released = 0;
  mark(c);
  factor(w);
  /* Each constraint may come and go a few times. */
  for (long left = 4 * (VARIABLES + BOUNDS_OUTPUTS * ROWS) + 8; left; --left) {
    const long met = descend(w);
    /* Rounding alone can turn a step back into the constraint that it has just left. */
    if (met && met == released) return 1;
    released = 0;
    if (met) {
      enforce(w, met);
    } else if (!relax_outputs(w) && !(released = release(w, LEAST_SLOPE * (1 + cost)))) {
      return 1;
    }
  }
  return 0;
}
