/* An extended Kalman filter that keeps the covariance as L diag(d) L', with L unit triangular.
 * Each d is a sum of squares, so rounding cannot make it negative, however wide the prior. */
typedef ${name}_estimate estimate;

/* The independent sources of error in a row: the old state's, then each column's own noise. */
#define SOURCES (LATENT + WIDTH)
/* So far above the prior's, this says that nothing is known. It is still short of overflow. */
#define WIDEST_VARIANCE ${widest_variance}

static void forget(estimate *now) {
  for (long i = 0; i < LATENT; ++i) {
    for (long j = 0; j < LATENT; ++j) now->L[i][j] = i == j;
    now->d[i] = PRIOR_VARIANCE[i];
  }
}

/* Takes the part that column k explains out of column j, and returns its factor. */
static real eliminate(real errors[WIDTH][SOURCES], long j, long k, const real *variances,
                      real variance) {
  real shared = 0;
  for (long s = 0; s < SOURCES; ++s) shared += errors[j][s] * (errors[k][s] * variances[s]);
  const real factor = variance > 0 ? shared / variance : 0;
  for (long s = 0; s < SOURCES; ++s) errors[j][s] -= factor * errors[k][s];
  return factor;
}

static real variance_of(const real *errors, const real *variances) {
  real sum = 0;
  for (long s = 0; s < SOURCES; ++s) sum += errors[s] * (errors[s] * variances[s]);
  return sum;
}

/* Corrects the row that `advance` has just written by the outputs y, which may be null or have
 * NaN, and moves the covariance on. It is weighted Gram-Schmidt: measured columns, then states. */
static void correct(${name}_state *state, const real *y) {
  estimate *now = &state->now;
  wide *row = now->y + Y_NOW, measured[WIDTH];
  real(*errors)[SOURCES] = state->errors, variances[SOURCES];
  find_slopes(state->slopes, state->terms, state->work);
  copy(variances, now->d, LATENT);
  copy(variances + LATENT, NOISE_VARIANCE, WIDTH);
  for (long k = 0; k < WIDTH; ++k) {
    for (long s = 0; s < SOURCES; ++s) errors[k][s] = s == LATENT + k;
    for (long i = 0; i < Y_TAPS; ++i) {
      const real slope = state->slopes[k][i] / UNIT[k];
      for (long s = 0; s < LATENT; ++s) errors[k][s] += slope * now->L[WIDTH + TAP[i]][s];
    }
  }
  if (y) encode(measured, y);
  for (long k = WIDTH - 1; y && k >= LATENT; --k) {
    if (isnan(y[k - LATENT])) continue;
    const real variance = variance_of(errors[k], variances);
    const real surprise = narrow(add(measured[k], times(row[k], widen(-1)))) / UNIT[k];
    for (long j = 0; j < k; ++j) {
      const real gain = eliminate(errors, j, k, variances, variance);
      row[j] = add(row[j], widen(gain * surprise * UNIT[j]));
    }
  }
  for (long k = 0; k < LATENT; ++k) {
    now->d[k] = variance_of(errors[k], variances);
    for (long j = k + 1; j < LATENT; ++j) {
      now->L[j][k] = eliminate(errors, j, k, variances, now->d[k]);
    }
  }
  /* A long run of an unstable or chaotic model with no measurement leaves nothing known. */
  for (long k = 0; k < LATENT; ++k) {
    if (!(now->d[k] < WIDEST_VARIANCE)) forget(now);
  }
}
