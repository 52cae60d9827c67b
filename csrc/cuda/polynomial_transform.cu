// `table` is (DEGREE, FEATURES): the inputs whose product is each column, where INPUTS stands for
// 1. Threads take consecutive elements of a GROUP of rows, so that stores fill whole cache lines.
// A thread looks its factors up once, and then makes the same element of every group in the tile.
KERNEL(polynomial_transform) {
  // A row too wide for shared memory is read from global memory.
  constexpr bool staged = TILE > 1;
  constexpr int step = INPUTS + 1;
  for (int i = threadIdx.x; staged && i < TILE; i += THREADS) shared[i * step + INPUTS] = 1;
  FiniteCheck check;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    const Real* block = x + first * x_row;
    if (staged) stage<step>(shared, block, x_row, x_column, count, scaling);
    const auto input = [&](int i, int j) {
      if (staged) return shared[i * step + j];
      return j < INPUTS ? Scaler(scaling, j)(block[j * x_column]) : Real(1);
    };
    for (int at = threadIdx.x; at < GROUP * FEATURES; at += THREADS) {
      const int row = at / FEATURES, column = at % FEATURES;
      int factors[DEGREE];
#pragma unroll
      for (int f = 0; f < DEGREE; ++f) factors[f] = table[Index(f) * FEATURES + column];
      Real* to = out + (first + row) * out_row + column;
#pragma unroll
      for (int i = 0; i < TILE; i += GROUP, to += GROUP * out_row) {
        Real product = 1;
#pragma unroll
        for (int f = DEGREE - 1; f >= 0; --f) product *= input(row + i, factors[f]);
        if (row + i < count) *to = check(product);
      }
    }
  }
  check.report(failed);
}
