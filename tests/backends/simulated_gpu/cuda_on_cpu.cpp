// Runs a kernel on CPU threads, one block at a time.
#include "cuda_on_cpu.hpp"
#undef asm

#include <barrier>
#include <deque>
#include <thread>
#include <vector>

thread_local Coordinate threadIdx, blockIdx;
Coordinate gridDim;
static thread_local std::barrier<>*block_barrier, *warp_barrier;

void __syncthreads() { block_barrier->arrive_and_wait(); }
void __syncwarp() { warp_barrier->arrive_and_wait(); }

// Lane 4g + t holds A[g][t], A[g + 8][t] and B[t][g], and those rows of C at columns 2t and 2t + 1.
// CUTLASS states the same in MMA_Traits<SM90_16x8x4_F64F64F64F64_TN>.
void mma_m16n8k4(void* upper_sums, void* lower_sums, double upper, double lower, double right) {
  static double A[32][16][4], B[32][4][8];
  const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  A[warp][g][t] = upper, A[warp][g + 8][t] = lower, B[warp][t][g] = right;
  __syncwarp();
  for (int at = 0; at < 16; ++at) {
    const int half = at / 8, column = at / 4 % 2, k = at % 4;
    double& sum = static_cast<double*>(half ? lower_sums : upper_sums)[column];
    sum = fma(A[warp][g + 8 * half][k], B[warp][k][2 * t + column], sum);
  }
  __syncwarp();
}

// CuPy compiles with -ftz=true, under which subnormal floats, but not doubles, count as zero.
static void flush_subnormals() {
#ifdef __SSE__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  unsigned long control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

void run_grid(unsigned blocks, unsigned threads, bool flushes, void (*kernel)(void*), void* data) {
  std::barrier<> barrier(threads);
  std::deque<std::barrier<>> warps;
  while (32 * warps.size() < threads) warps.emplace_back(32);
  gridDim.x = blocks;
  std::vector<std::jthread> running;
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      block_barrier = &barrier, warp_barrier = &warps[thread / 32];
      if (flushes) flush_subnormals();
      for (threadIdx.x = thread, blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        kernel(data);
        __syncthreads();
      }
    });
  }
}
