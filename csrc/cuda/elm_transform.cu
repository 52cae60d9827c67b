// Each thread keeps one node's weights in registers. `weights` is (1 + INPUTS, NODES), bias first.
KERNEL(elm_transform) {
  constexpr int step = (INPUTS + 3) / 4 * 4;  // lets the compiler read four inputs at once
  __shared__ __align__(16) Real tile[TILE * step];
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    Real* block = out + first * out_row;
    for (int at = threadIdx.x; at < count * INPUTS; at += THREADS) {
      const int i = at / INPUTS, j = at % INPUTS;
      block[i * out_row + j] = checked(tile[i * step + j], failed);
    }
    for (Index node = threadIdx.x; node < NODES; node += THREADS) {
      Real own[1 + INPUTS];
#pragma unroll
      for (int j = 0; j <= INPUTS; ++j) own[j] = weights[j * Index(NODES) + node];
      for (int i = 0; i < count; ++i) {
        Real z = own[0];
#pragma unroll
        for (int j = 0; j < INPUTS; ++j) z = fma(tile[i * step + j], own[1 + j], z);
        block[i * out_row + INPUTS + node] = checked(activate(z), failed);
      }
    }
  }
}
