/* One float would let this model drift, so a wide number is the sum of two: about 14 digits. */
#ifdef __FAST_MATH__
#error "Compile without -ffast-math, which removes the second float of each pair."
#endif

static inline wide widen(real a) { return (wide){a, 0}; }
static inline real narrow(wide a) { return a.high; }

static inline wide normalised(real high, real low) {
  const real sum = high + low, kept = sum - high;
  return (wide){sum, low - kept};
}

/* Knuth's two-sum finds exactly what rounding loses. */
static inline wide add(wide a, wide b) {
  const real sum = a.high + b.high, of_b = sum - a.high, of_a = sum - of_b;
  const real lost_a = a.high - of_a, lost_b = b.high - of_b;
  return normalised(sum, (lost_a + lost_b) + (a.low + b.low));
}

static inline wide times(wide a, wide b) {
  const real product = a.high * b.high, lost = fmaf(a.high, b.high, -product);
  return normalised(product, lost + (a.high * b.low + a.low * b.high));
}
