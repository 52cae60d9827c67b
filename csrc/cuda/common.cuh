// Compiled at run time for one plan. fastcast/backends/cuda/programs.py defines REAL, THREADS, TILE
// and the plan's sizes, such as INPUTS and NODES, before this text.

using Real = REAL;
using Index = long long;

// Every kernel takes the same arguments. Strides count elements. Asking for only one block on a
// multiprocessor stops the compiler from spilling registers to make room for more.
#define KERNEL(name)                                                                        \
  extern "C" __global__ void __launch_bounds__(THREADS, 1)                                  \
      name(const Real* __restrict__ x, Index x_row, Index x_column, Real* __restrict__ out, \
           Index out_row, Index rows, const Real* __restrict__ scaling,                     \
           const Real* __restrict__ weights, const int* __restrict__ table, int* failed)

// Loops over the first row of each tile that this block handles.
#define FOR_EACH_TILE(first) \
  for (Index first = Index(blockIdx.x) * TILE; first < rows; first += Index(gridDim.x) * TILE)

__device__ inline int tile_rows(Index first, Index rows) {
  return rows - first < TILE ? int(rows - first) : TILE;
}

__device__ inline Real scaled(Real value, const Real* scaling, int j) {
  return fma(value - scaling[j], scaling[INPUTS + j], scaling[2 * INPUTS + j]);
}

__device__ inline Real checked(Real value, int* failed) {
  if (!(value - value == 0)) *failed = 1;
  return value;
}

// Fills a shared tile with scaled rows, and zeros past the last. Neighbouring threads read
// neighbouring elements.
template <int RowStep>
__device__ inline void stage(Real* tile, const Real* x, Index x_row, Index x_column, int count,
                             const Real* scaling) {
  __syncthreads();
#pragma unroll 4
  for (int at = threadIdx.x; at < TILE * INPUTS; at += THREADS) {
    const int i = at / INPUTS, j = at % INPUTS;
    tile[i * RowStep + j] = i < count ? scaled(x[i * x_row + j * x_column], scaling, j) : Real(0);
  }
  __syncthreads();
}

// Activations are numbered as in fastcast.plans.rows.ACTIVATIONS.
__device__ inline Real activate(Real z) {
  if (ACTIVATION == 0) return tanh(z);
  if (ACTIVATION == 1) {
    const Real small = exp(-fabs(z));
    return (z < 0 ? small : Real(1)) / (1 + small);
  }
  if (ACTIVATION == 2) return z < 0 ? Real(0) : z;
  return ACTIVATION == 3 ? sin(z) : z;
}
