// Horner's rule over the last two factors. Each stem, a monomial of degree DEGREE - 2 or less,
// multiplies a quadratic form in the inputs from its `first` on. A thread holds several rows in
// registers, which share each weight that it reads.
//
// `table` is (STEMS, DEGREE - 1): each stem's `first`, then its inputs, where INPUTS stands for 1.
// `weights` has, for each output and stem, the form's constant and then a line for each input i,
// the last one first: the weight of i, then those of i times each input from i + SKIP on. Each form
// is padded to whole packs, and all of them take WEIGHTS values.
constexpr int own_rows = TILE / THREADS, pack = 16 / sizeof(Real);
constexpr int step = (INPUTS + 1) | 1;  // odd, so that a warp's rows fall in different banks

// The number of weights in a form of the last `lines` inputs.
__device__ constexpr int form_size(int lines) { return 1 + lines * (lines + 3 - 2 * SKIP) / 2; }

__device__ inline void quadratic_form(Real (&value)[own_rows], const Real (&row)[own_rows][INPUTS],
                                      const Real* form, int lines) {
  Pack<pack> held;
  const auto weight = [&](int at) {
    if (at % pack == 0) held = load<pack>(form + at);
    return held.at[at % pack];
  };
  const Real constant = weight(0);
#pragma unroll
  for (int r = 0; r < own_rows; ++r) value[r] = constant;
#pragma unroll
  for (int line = 0; line < INPUTS; ++line) {
    if (line == lines) break;
    const int i = INPUTS - 1 - line, start = form_size(line);
    Real inner[own_rows];
    const Real linear = weight(start);
#pragma unroll
    for (int r = 0; r < own_rows; ++r) inner[r] = linear;
#pragma unroll
    for (int j = SKIP; j < INPUTS; ++j) {
      if (j > line) continue;
      const Real w = weight(start + 1 + j - SKIP);
#pragma unroll
      for (int r = 0; r < own_rows; ++r) inner[r] = fma(w, row[r][i + j], inner[r]);
    }
#pragma unroll
    for (int r = 0; r < own_rows; ++r) value[r] = fma(inner[r], row[r][i], value[r]);
  }
}

KERNEL(polynomial_score) {
  Real* tile = shared + CACHED * WEIGHTS;
  for (int at = threadIdx.x; at < CACHED * WEIGHTS / pack; at += THREADS) {
    reinterpret_cast<Pack<pack>*>(shared)[at] = load<pack>(weights + at * pack);
  }
  const auto input = [&](int r, int j) -> Real& {
    return tile[(threadIdx.x + r * THREADS) * step + j];
  };
  for (int r = 0; r < own_rows; ++r) input(r, INPUTS) = 1;
  FiniteCheck check;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    Real row[own_rows][INPUTS];
#pragma unroll
    for (int at = 0; at < own_rows * INPUTS; ++at) {
      row[at / INPUTS][at % INPUTS] = input(at / INPUTS, at % INPUTS);
    }
    const Real* form = CACHED ? shared : weights;
#pragma unroll 1
    for (int k = 0; k < OUTPUTS; ++k) {
      Real total[own_rows] = {};
#pragma unroll 1
      for (const int* stem = table; stem < table + STEMS * (DEGREE - 1); stem += DEGREE - 1) {
        const int lines = DEGREE == 2 ? INPUTS : INPUTS - stem[0];
        Real value[own_rows];
        quadratic_form(value, row, form, lines);
        form += (form_size(lines) + pack - 1) / pack * pack;
#pragma unroll
        for (int r = 0; r < own_rows; ++r) {
#pragma unroll
          for (int factor = 1; factor < DEGREE - 1; ++factor) value[r] *= input(r, stem[factor]);
          total[r] += value[r];
        }
      }
#pragma unroll
      for (int r = 0; r < own_rows; ++r) {
        const int i = threadIdx.x + r * THREADS;
        if (i < count) out[(first + i) * out_row + k] = check(total[r]);
      }
    }
  }
  check.report(failed);
}
