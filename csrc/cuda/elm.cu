// An ELM's features or, if it has OUTPUTS, its scores, for which the features are never stored.
//
// A block keeps TILE scaled rows in shared memory. A warp multiplies 32 of them by up to SLICES
// slices of 16 nodes at a time, and the warps that have the same rows take turns at the nodes. Each
// slice then passes through the warp's scratch, to be activated and written or read out.
//
// `weights` has five parts, where inputs are padded with zeros to quads, and nodes to slices:
// the layer as (slices, quads, 16, 4); the biases; the inputs' readout and the nodes' readout, each
// as (quads, OUTPUTS, 4); and the intercept.
constexpr int quads = (INPUTS + 3) / 4, slices = (NODES + 15) / 16;
constexpr int row_warps = TILE / 32, node_warps = THREADS / TILE;
constexpr Index bias_at = Index(64) * slices * quads, readout_at = bias_at + 16 * slices;
constexpr Index node_readout_at = readout_at + 4 * quads * OUTPUTS;
constexpr Index intercept_at = node_readout_at + Index(16) * slices * OUTPUTS;
// These steps between rows keep the lanes of a warp in different banks.
constexpr int step = 4 * (quads | 1), slice_step = 16 + 16 / sizeof(Real), sum_step = OUTPUTS | 1;
constexpr int scratch_size = 32 * (slice_step > sum_step ? slice_step : sum_step);

#if __CUDA_ARCH__ >= 800
constexpr bool on_tensor_cores = sizeof(Real) == 8;  // which round as fused multiply-adds do
#else
constexpr bool on_tensor_cores = false;
#endif

// Of a warp's products, a lane has every eighth node and two adjoining rows in every eight. Without
// tensor cores, lanes are ordered so that neighbours share what they read.
struct Lane {
  int id = threadIdx.x % 32;
  int node = on_tensor_cores ? id / 4 : id / 8 * 2 + id % 2;
  int pair = on_tensor_cores ? id % 4 : id / 2 % 4;
  __device__ int row(int r) const { return r / 2 * 8 + 2 * pair + r % 2; }
};

// The warp adds the product of 16 nodes, 4 inputs and 8 rows to each lane's two nodes and two rows.
template <class T>
__device__ inline void tensor_product(T* low, T* high, T low_weight, T high_weight, T input) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+d"(low[0]), "+d"(low[1]), "+d"(high[0]), "+d"(high[1])
      : "d"(low_weight), "d"(high_weight), "d"(input));
#elif __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%4}, {%6}, {%0,%1};"
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2,%3}, {%5}, {%6}, {%2,%3};"
      : "+d"(low[0]), "+d"(low[1]), "+d"(high[0]), "+d"(high[1])
      : "d"(low_weight), "d"(high_weight), "d"(input));
#endif
}

// Adds the terms of one quad of inputs to z, which is a lane's nodes by its rows.
template <int Nodes>
__device__ inline void multiply(Real (&z)[Nodes][8], const Real* inputs, const Real* layer) {
  const Lane lane;
  const auto of_node = [&](int n) { return layer + n / 2 * 64 * quads + n % 2 * 32; };
  if constexpr (on_tensor_cores) {
#pragma unroll
    for (int r = 0; r < 8; r += 2) {
      const Real input = inputs[(4 * r + lane.node) * step + lane.pair];
#pragma unroll
      for (int n = 0; n < Nodes; n += 2) {
        tensor_product(z[n] + r, z[n + 1] + r, of_node(n)[lane.id], of_node(n + 1)[lane.id], input);
      }
    }
  } else {
    Pack<4> own[Nodes];
#pragma unroll
    for (int n = 0; n < Nodes; ++n) own[n] = load<4>(of_node(n) + 4 * lane.node);
#pragma unroll
    for (int r = 0; r < 8; ++r) {
      const Pack<4> input = load<4>(inputs + lane.row(r) * step);
#pragma unroll
      for (int at = 0; at < 4 * Nodes; ++at) {
        const int n = at % Nodes, j = at / Nodes;
        z[n][r] = fma(input.at[j], own[n].at[j], z[n][r]);
      }
    }
  }
}

// Calls finish with the number of each of `Count` slices, once its sums are in the scratch.
template <int Count, class Finish>
__device__ inline void project(const Real* inputs, const Real* weights, int slice, Real* scratch,
                               Finish& finish) {
  const Lane lane;
  Real z[2 * Count][8];
#pragma unroll
  for (int at = 0; at < 16 * Count; ++at) {
    z[at / 8][at % 8] = weights[bias_at + 16 * slice + at / 8 * 8 + lane.node];
  }
  const Real* layer = weights + Index(64) * quads * slice;
  // In float32, unrolling takes the registers of a third block, for which wide rows leave no room.
#pragma unroll(on_tensor_cores || INPUTS > 64 ? 2 : 1)
  for (int q = 0; q < quads; ++q) multiply(z, inputs + 4 * q, layer + 64 * q);
#pragma unroll 1
  for (int turn = 0; turn < Count; ++turn) {
    __syncwarp();
#pragma unroll
    for (int n = 0; n < 2 * Count; ++n) {
      if (n / 2 != turn) continue;
#pragma unroll
      for (int r = 0; r < 8; ++r)
        scratch[lane.row(r) * slice_step + n % 2 * 8 + lane.node] = z[n][r];
    }
    __syncwarp();
    finish(slice + turn);
  }
}

template <class Finish>
__device__ inline void project_all(const Real* inputs, const Real* weights, Real* scratch,
                                   Finish finish) {
  int slice = threadIdx.x / TILE * SLICES;
#pragma unroll 1
  for (; slice + SLICES <= slices; slice += node_warps * SLICES) {
    project<SLICES>(inputs, weights, slice, scratch, finish);
  }
  if constexpr (slices % SLICES > 0) {
    if (slice < slices) project<slices % SLICES>(inputs, weights, slice, scratch, finish);
  }
}

__device__ inline void read_out(Real* total, const Pack<4>& values, const Real* readout) {
#pragma unroll
  for (int k = 0; k < OUTPUTS; ++k) {
    const Pack<4> weight = load<4>(readout + 4 * k);
#pragma unroll
    for (int j = 0; j < 4; ++j) total[k] = fma(values.at[j], weight.at[j], total[k]);
  }
}

KERNEL(elm) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own_row = warp % row_warps * 32;
  Real *tile = shared, *scratches = tile + TILE * step, *scratch = scratches + warp * scratch_size;
  const Real* inputs = tile + own_row * step;
  for (int i = threadIdx.x; i < TILE; i += THREADS) {
    for (int j = INPUTS; j < 4 * quads; ++j) tile[i * step + j] = 0;
  }
  FiniteCheck check;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    Real* block = out + first * out_row;
    stage<step>(tile, x + first * x_row, x_row, x_column, count, scaling);
    if constexpr (OUTPUTS == 0) {
      for (int at = threadIdx.x; at < count * INPUTS; at += THREADS) {
        const int i = at / INPUTS, j = at % INPUTS;
        block[i * out_row + j] = check(tile[i * step + j]);
      }
      project_all(inputs, weights, scratch, [&](int slice) {
        const int node = 16 * slice + lane % 16, left = node < NODES ? count - own_row : 0;
        Real* to = block + (own_row + lane / 16) * out_row + INPUTS + node;
#pragma unroll 8
        for (int half = 0; half < 16; ++half, to += 2 * out_row) {
          const int i = 2 * half + lane / 16;
          const Real value = activate(scratch[i * slice_step + lane % 16]);
          if (i < left) *to = check(value);
        }
      });
    } else {
      // Here a lane has one row.
      Real total[sum_step] = {};
#pragma unroll 1
      for (int q = warp / row_warps; q < quads; q += node_warps) {
        read_out(total, load<4>(inputs + lane * step + 4 * q),
                 weights + readout_at + 4 * OUTPUTS * q);
      }
      project_all(inputs, weights, scratch, [&](int slice) {
#pragma unroll(OUTPUTS > 4 ? 1 : 2)
        for (int q = 0; q < 4; ++q) {
          Pack<4> values = load<4>(scratch + lane * slice_step + 4 * q);
#pragma unroll
          for (int j = 0; j < 4; ++j) values.at[j] = activate(values.at[j]);
          read_out(total, values, weights + node_readout_at + (4 * slice + q) * Index(4 * OUTPUTS));
        }
      });
      __syncwarp();
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k) scratch[lane * sum_step + k] = total[k];
      __syncthreads();
      // The warps' totals are added in a fixed order, so that no result depends on timing.
      for (int at = threadIdx.x; at < count * OUTPUTS; at += THREADS) {
        constexpr int width = OUTPUTS ? OUTPUTS : 1;
        const int i = at / width, k = at % width;
        Real sum = weights[intercept_at + k];
        for (int w = i / 32; w < THREADS / 32; w += row_warps) {
          sum += scratches[w * scratch_size + i % 32 * sum_step + k];
        }
        block[i * out_row + k] = check(sum);
      }
    }
  }
  check.report(failed);
}
