// A tiled matrix product whose result is activated and read out in registers, so that the hidden
// layer is never stored. A block takes TILE rows through `width` nodes in each pass, and DEPTH
// inputs at a time through shared memory. A warp has WARP_NODES of the nodes, and a lane every 32nd
// row. The linear readout is OUTPUTS more nodes, which follow the NODES that are activated.
//
// `weights` is (passes, chunks * DEPTH + 1 + OUTPUTS, width), padded with zeros: a column holds one
// node's weights, bias and readout.
constexpr int warps = THREADS / 32, width = warps * WARP_NODES, lane_rows = TILE / 32;
constexpr int chunks = (INPUTS + DEPTH - 1) / DEPTH;
constexpr int step = DEPTH | 1;  // odd, so that a warp's rows fall in different banks
constexpr int sum_step = OUTPUTS | 1;

// Each lane scales one column, and leaves zeros past the last row and the last input.
__device__ inline void stage_inputs(Real* tile, const Real* x, Index x_row, Index x_column,
                                    int count, const Real* scaling, int first_input) {
  const int lane = threadIdx.x % 32, j = first_input + lane;
  if (lane >= DEPTH) return;
  const int filled = j < INPUTS ? count : 0;
#pragma unroll 4
  for (int i = threadIdx.x / 32; i < TILE; i += warps) {
    tile[i * step + lane] = i < filled ? scaled(x[i * x_row + j * x_column], scaling, j) : Real(0);
  }
}

template <int Rows>
__device__ inline void stage_weights(Real* to, const Real* from) {
#pragma unroll 4
  for (int at = threadIdx.x; at < Rows * width; at += THREADS) to[at] = from[at];
}

// Adds up the warps' totals in a fixed order, so that no result depends on timing.
__device__ inline void sum_warps(Real* sums, const Real (&total)[lane_rows][OUTPUTS]) {
#pragma unroll 1
  for (int turn = 0; turn < warps; ++turn) {
    __syncthreads();
    if (turn != int(threadIdx.x / 32)) continue;
#pragma unroll
    for (int r = 0; r < lane_rows; ++r) {
      Real* sum = sums + (threadIdx.x % 32 + 32 * r) * sum_step;
#pragma unroll
      for (int k = 0; k < OUTPUTS; ++k) sum[k] = turn ? sum[k] + total[r][k] : total[r][k];
    }
  }
  __syncthreads();
}

KERNEL(elm_score) {
  __shared__ Real tile[TILE * (step > sum_step ? step : sum_step)];
  __shared__ __align__(16) Real layer[DEPTH * width];
  __shared__ __align__(16) Real ends[(1 + OUTPUTS) * width];
  const int lane = threadIdx.x % 32, own = threadIdx.x / 32 * WARP_NODES;
  FOR_EACH_TILE(first) {
    const int count = tile_rows(first, rows);
    const Real* next = weights;
    Real total[lane_rows][OUTPUTS] = {};
#pragma unroll 1
    for (int pass = 0; pass < NODES + OUTPUTS; pass += width, next += (1 + OUTPUTS) * width) {
      const bool has_nodes = pass + own < NODES + OUTPUTS;
      Real z[WARP_NODES][lane_rows] = {};
#pragma unroll 1
      for (int chunk = 0; chunk < chunks; ++chunk, next += DEPTH * width) {
        __syncthreads();
        if (chunks > 1 || pass == 0) {
          stage_inputs(tile, x + first * x_row, x_row, x_column, count, scaling, chunk * DEPTH);
        }
        stage_weights<DEPTH>(layer, next);
        if (chunk == chunks - 1) stage_weights<1 + OUTPUTS>(ends, next + DEPTH * width);
        __syncthreads();
        if (!has_nodes) continue;
#pragma unroll 2
        for (int j = 0; j < DEPTH; ++j) {
#pragma unroll
          for (int r = 0; r < lane_rows; ++r) {
            const Real input = tile[(lane + 32 * r) * step + j];
#pragma unroll
            for (int n = 0; n < WARP_NODES; ++n) {
              z[n][r] = fma(input, layer[j * width + own + n], z[n][r]);
            }
          }
        }
      }
      if (!has_nodes) continue;
#pragma unroll
      for (int n = 0; n < WARP_NODES; ++n) {
#pragma unroll
        for (int r = 0; r < lane_rows; ++r) z[n][r] += ends[own + n];
        if (pass + own + n < NODES) {
#pragma unroll
          for (int r = 0; r < lane_rows; ++r) z[n][r] = activate(z[n][r]);
        }
#pragma unroll
        for (int k = 0; k < OUTPUTS; ++k) {
          const Real weight = ends[(1 + k) * width + own + n];
#pragma unroll
          for (int r = 0; r < lane_rows; ++r) total[r][k] = fma(z[n][r], weight, total[r][k]);
        }
      }
    }
    sum_warps(tile, total);
#pragma unroll 1
    for (int at = threadIdx.x; at < count * OUTPUTS; at += THREADS) {
      const int i = at / OUTPUTS, k = at % OUTPUTS;
      out[(first + i) * out_row + k] = checked(tile[i * sum_step + k], failed);
    }
  }
}
