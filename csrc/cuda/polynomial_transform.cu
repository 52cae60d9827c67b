// `table` is (DEGREE, FEATURES): the inputs whose product is each column, where INPUTS stands for
// 1. Threads take consecutive elements of the output, so every store is coalesced.
KERNEL(polynomial_transform) {
  // A row too wide for shared memory is read from global memory.
  constexpr bool staged = TILE > 1;
  __shared__ Real tile[staged ? TILE * (INPUTS + 1) : 1];
  for (int i = threadIdx.x; staged && i < TILE; i += THREADS) tile[i * (INPUTS + 1) + INPUTS] = 1;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    const Real* block = x + first * x_row;
    if (staged) stage<INPUTS + 1>(tile, block, x_row, x_column, count, scaling);
    for (int at = threadIdx.x; at < count * FEATURES; at += THREADS) {
      const int i = at / FEATURES, column = at % FEATURES;
      Real product = 1;
      for (int factor = DEGREE - 1; factor >= 0; --factor) {
        const int j = table[Index(factor) * FEATURES + column];
        product *= staged       ? tile[i * (INPUTS + 1) + j]
                   : j < INPUTS ? scaled(block[j * x_column], scaling, j)
                                : Real(1);
      }
      out[(first + i) * out_row + column] = checked(product, failed);
    }
  }
}
