// Finishes a product that cuBLAS made: out = activate(x + weights), for NODES columns.
KERNEL(bias_activate) {
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    for (int at = threadIdx.x; at < count * NODES; at += THREADS) {
      const Index i = first + at / NODES, j = at % NODES;
      out[i * out_row + j] = checked(activate(x[i * x_row + j * x_column] + weights[j]), failed);
    }
  }
}
