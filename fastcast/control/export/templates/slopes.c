/* Writes the slope of each column of a row by each tap, unscaled, from the `terms` that `advance`
 * left. With DIFFERENCE, the row before adds 1 more. `work` has room for TERMS values. */
static void find_slopes(real slopes[WIDTH][TAPS], const wide *terms, real *work) {
#if NODES
  real *node_slopes = work + TAPS;
  for (long j = 0; j < NODES; ++j) {
    const real z = narrow(dot(HIDDEN[j], terms, 1 + TAPS)), h = narrow(terms[1 + TAPS + j]);
    (void)z, (void)h;
    node_slopes[j] = ${slope};
  }
#endif
  (void)terms;
  for (long k = 0; k < WIDTH; ++k) {
    const long curved = TERMS_OF(k) - 1 - TAPS;
    for (long i = 0; i < TAPS + (PRODUCTS ? curved : 0); ++i) work[i] = narrow(READOUT[k][1 + i]);
#if PRODUCTS
    for (long i = curved - 1; i >= 0; --i) {
      const long a = FACTORS[i][0], b = FACTORS[i][1];
      work[a] += work[TAPS + i] * narrow(terms[1 + b]);
      work[b] += work[TAPS + i] * narrow(terms[1 + a]);
    }
#endif
#if NODES
    for (long j = 0; j < curved; ++j) {
      const real through = narrow(READOUT[k][1 + TAPS + j]) * node_slopes[j];
      for (long i = 0; i < TAPS; ++i) work[i] += through * narrow(HIDDEN[j][1 + i]);
    }
#endif
    for (long i = 0; i < TAPS; ++i) slopes[k][i] = work[i] * narrow(GAIN[i]);
  }
}
