// Horner's rule over the last factor, as in csrc/kernels/rows/polynomial.hpp, a row to a thread.
// `table` is (STEMS, DEGREE): each stem's `first`, then its inputs, where INPUTS stands for 1.
// `weights` is (terms, OUTPUTS); a whole warp reads the same one, which the cache broadcasts.
KERNEL(polynomial_score) {
  constexpr int step = (INPUTS + 1) | 1;  // odd, so that a warp's rows fall in different banks
  __shared__ Real tile[TILE * step];
  Real* row = tile + threadIdx.x * step;
  row[INPUTS] = 1;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    Real total[OUTPUTS] = {}, inner[OUTPUTS];
    const Real* top = weights + Index(STEMS) * OUTPUTS;
    for (Index s = 0; s < STEMS; ++s) {
      Real stem = 1;
      for (int factor = 1; factor < DEGREE; ++factor) stem *= row[table[s * DEGREE + factor]];
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k) inner[k] = weights[s * OUTPUTS + k];
#pragma unroll 4
      for (int j = table[s * DEGREE]; j < INPUTS; ++j, top += OUTPUTS) {
#pragma unroll
        for (int k = 0; k < OUTPUTS; ++k) inner[k] = fma(top[k], row[j], inner[k]);
      }
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k) total[k] = fma(stem, inner[k], total[k]);
    }
    if (int(threadIdx.x) >= count) continue;
#pragma unroll
    for (int k = 0; k < OUTPUTS; ++k) {
      out[(first + threadIdx.x) * out_row + k] = checked(total[k], failed);
    }
  }
}
