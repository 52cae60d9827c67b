// Finishes a product that cuBLAS made: out = activate(x + weights), for NODES columns.
KERNEL(bias_activate) {
  FiniteCheck check;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
#pragma unroll 4
    for (int at = threadIdx.x; at < count * NODES; at += THREADS) {
      const Index i = first + at / NODES, j = at % NODES;
      out[i * out_row + j] = check(activate(x[i * x_row + j * x_column] + weights[j]));
    }
  }
  check.report(failed);
}
