/* Four independent sums run in parallel. A C compiler may not reorder one sum to do that. */
static inline wide dot(const wide *a, const wide *b, long n) {
  wide sums[4] = {widen(0), widen(0), widen(0), widen(0)};
  const long whole = n - n % 4;
  for (long i = 0; i < whole; i += 4) {
    sums[0] = add(sums[0], times(a[i], b[i]));
    sums[1] = add(sums[1], times(a[i + 1], b[i + 1]));
    sums[2] = add(sums[2], times(a[i + 2], b[i + 2]));
    sums[3] = add(sums[3], times(a[i + 3], b[i + 3]));
  }
  for (long i = whole; i < n; ++i) sums[0] = add(sums[0], times(a[i], b[i]));
  return add(add(sums[0], sums[2]), add(sums[1], sums[3]));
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

/* From the user's outputs to the measured part of a row, and back. */
static void encode(wide *row, const real *y) {
  for (long k = LATENT; k < WIDTH; ++k) {
#if REDUCED
    row[k] = ENCODER[k][0];
    for (long i = 0; i < OUTPUTS; ++i) row[k] = add(row[k], times(ENCODER[k][1 + i], widen(y[i])));
#else
    row[k] = add(widen(y[k - LATENT]), widen(-ORIGIN[k]));
#endif
  }
}

static void decode(real *y, const wide *row) {
  for (long k = 0; k < OUTPUTS; ++k) {
#if REDUCED
    y[k] = narrow(add(DECODER[k][0], dot(DECODER[k] + 1, row, WIDTH)));
#else
    y[k] = narrow(add(row[LATENT + k], widen(ORIGIN[LATENT + k])));
#endif
  }
}

/* Writes `row` from the rows before it, and from the input `u` and those before it. Leaves in
 * `terms` a 1, the scaled taps, and their products or the nodes. Returns 1 if the row diverged. */
static inline int advance(wide *row, const real *u, wide *terms) {
  wide *x = terms + 1;
  terms[0] = widen(1);
  for (long i = 0; i < TAPS; ++i) {
    const wide value = i < Y_TAPS ? row[TAP[i]] : widen(u[TAP[i]]);
    x[i] = times(add(value, SHIFT[i]), GAIN[i]);
  }
#if PRODUCTS
  for (long i = 0; i < PRODUCTS; ++i) x[TAPS + i] = times(x[FACTORS[i][0]], x[FACTORS[i][1]]);
#endif
#if NODES
  for (long i = 0; i < NODES; ++i) x[TAPS + i] = dot(HIDDEN[i], terms, 1 + TAPS);
  for (long i = TAPS; i < TAPS + NODES; ++i) {
    const wide z = x[i];
    x[i] = ${activation};
  }
#endif
  for (long k = 0; k < WIDTH; ++k) {
    row[k] = dot(READOUT[k], terms, TERMS_OF(k));
#if DIFFERENCE
    row[k] = add(row[k], row[k - WIDTH]);
#endif
    const real value = narrow(row[k]) + ORIGIN[k];
    if (!(value >= -LIMIT && value <= LIMIT)) return 1;
  }
  return 0;
}

/* Drops the oldest row and input of histories that end in the current ones. */
static void commit(wide *y, real *u) {
  for (long i = 0; i < Y_NOW; ++i) y[i] = y[WIDTH + i];
  copy(u, u + INPUTS, U_NOW);
}
