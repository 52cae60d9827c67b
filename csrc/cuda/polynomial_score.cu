// Horner's rule over the last factor, as in csrc/kernels/rows/polynomial.hpp. A thread has several
// rows, which share each weight that it reads.
// `table` is (STEMS, DEGREE): each stem's `first`, then its inputs, where INPUTS stands for 1.
// `weights` is (terms, OUTPUTS); a whole warp reads the same term, which the cache broadcasts.
constexpr int own_rows = TILE / THREADS, term_bytes = OUTPUTS * sizeof(Real);
constexpr int step = (INPUTS + 1) | 1;  // odd, so that a warp's rows fall in different banks

// The alignment lets one instruction read up to 16 bytes.
struct alignas(term_bytes % 16 == 0 ? 16 : term_bytes % 8 == 0 ? 8 : 4) Term {
  Real weight[OUTPUTS];
};

KERNEL(polynomial_score) {
  __shared__ Real tile[TILE * step];
  const auto input = [&](int r, int j) -> Real& {
    return tile[(threadIdx.x + r * THREADS) * step + j];
  };
  for (int r = 0; r < own_rows; ++r) input(r, INPUTS) = 1;
  const Term* terms = reinterpret_cast<const Term*>(weights);
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    Real total[own_rows][OUTPUTS] = {};
    const Term* top = terms + STEMS;
#pragma unroll 1
    for (Index s = 0; s < STEMS; ++s) {
      Term inner[own_rows];
#pragma unroll
      for (int r = 0; r < own_rows; ++r) inner[r] = terms[s];
#pragma unroll 4
      for (int j = table[s * DEGREE]; j < INPUTS; ++j) {
        const Term term = *top++;
#pragma unroll
        for (int r = 0; r < own_rows; ++r) {
#pragma unroll
          for (int k = 0; k < OUTPUTS; ++k) {
            inner[r].weight[k] = fma(term.weight[k], input(r, j), inner[r].weight[k]);
          }
        }
      }
#pragma unroll
      for (int r = 0; r < own_rows; ++r) {
        Real stem = 1;
        for (int factor = 1; factor < DEGREE; ++factor)
          stem *= input(r, table[s * DEGREE + factor]);
#pragma unroll
        for (int k = 0; k < OUTPUTS; ++k) total[r][k] = fma(stem, inner[r].weight[k], total[r][k]);
      }
    }
#pragma unroll
    for (int r = 0; r < own_rows; ++r) {
      const int i = threadIdx.x + r * THREADS;
      if (i >= count) break;
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k)
        out[(first + i) * out_row + k] = checked(total[r][k], failed);
    }
  }
}
