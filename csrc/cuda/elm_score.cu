// Each thread scores one row in registers, so the hidden layer is never stored. `weights` holds the
// (1 + INPUTS, OUTPUTS) intercept and linear readout, then each node's bias, weights and readout.
KERNEL(elm_score) {
  constexpr int step = INPUTS | 1;  // odd, so that a warp's rows fall in different banks
  __shared__ Real tile[TILE * step];
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    Real row[INPUTS], total[OUTPUTS];
#pragma unroll
    for (int k = 0; k < OUTPUTS; ++k) total[k] = weights[k];
#pragma unroll
    for (int j = 0; j < INPUTS; ++j) {
      row[j] = tile[threadIdx.x * step + j];
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k)
        total[k] = fma(row[j], weights[(1 + j) * OUTPUTS + k], total[k]);
    }
    const Real* node = weights + (1 + INPUTS) * OUTPUTS;
#pragma unroll 2
    for (int left = NODES; left > 0; --left, node += 1 + INPUTS + OUTPUTS) {
      Real z = node[0];
#pragma unroll
      for (int j = 0; j < INPUTS; ++j) z = fma(row[j], node[1 + j], z);
      const Real hidden = activate(z);
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k) total[k] = fma(hidden, node[1 + INPUTS + k], total[k]);
    }
    if (int(threadIdx.x) >= count) continue;
#pragma unroll
    for (int k = 0; k < OUTPUTS; ++k) {
      out[(first + threadIdx.x) * out_row + k] = checked(total[k], failed);
    }
  }
}
