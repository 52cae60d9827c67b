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

extern __shared__ __align__(16) Real shared[];

// The alignment lets one instruction read 16 bytes.
template <int Size>
struct alignas(16) Pack {
  Real at[Size];
};

template <int Size>
__device__ inline Pack<Size> load(const Real* from) {
  return *reinterpret_cast<const Pack<Size>*>(from);
}

// Loops over the first row of each tile that this block handles.
#define FOR_EACH_TILE(first) \
  for (Index first = Index(blockIdx.x) * TILE; first < rows; first += Index(gridDim.x) * TILE)

__device__ inline int tile_rows(Index first, Index rows) {
  return rows - first < TILE ? int(rows - first) : TILE;
}

// Scales the values of one input.
struct Scaler {
  Real center, gain, offset;
  __device__ Scaler(const Real* scaling, int j)
      : center(scaling[j]), gain(scaling[INPUTS + j]), offset(scaling[2 * INPUTS + j]) {}
  __device__ Real operator()(Real value) const { return fma(value - center, gain, offset); }
};

// Stays zero until it is shown a value that is not finite. That costs one instruction for each.
struct FiniteCheck {
  Real sum = 0;
  __device__ Real operator()(Real value) {
    sum = fma(value, Real(0), sum);
    return value;
  }
  __device__ void report(int* failed) const {
    if (sum != 0) *failed = 1;
  }
};

// Fills a shared tile with scaled rows. Past the last row it holds finite values of no meaning.
// A thread keeps to one input, and asks for a batch of its values before it waits for any.
template <int RowStep>
__device__ inline void stage(Real* tile, const Real* x, Index x_row, Index x_column, int count,
                             const Real* scaling) {
  constexpr int across = INPUTS < THREADS ? INPUTS : THREADS, down = THREADS / across;
  constexpr int sweeps = (TILE + down - 1) / down, batches = (sweeps + 15) / 16;
  constexpr int batch = (sweeps + batches - 1) / batches;
  __syncthreads();
  if (threadIdx.x < across * down) {
    for (int j = threadIdx.x % across; j < INPUTS; j += across) {
      const Scaler scale(scaling, j);
      const Real* from = x + threadIdx.x / across * x_row + j * x_column;
#pragma unroll 1
      for (int i = threadIdx.x / across; i < TILE; i += batch * down) {
        Real values[batch];
#pragma unroll
        for (int b = 0; b < batch; ++b, from += down * x_row) {
          values[b] = i + b * down < count ? *from : scale.center;
        }
#pragma unroll
        for (int b = 0; b < batch; ++b) {
          if (i + b * down < TILE) tile[(i + b * down) * RowStep + j] = scale(values[b]);
        }
      }
    }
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
