// Runs a kernel on CPU threads, one block at a time.
#include "cuda_on_cpu.hpp"

#include <barrier>
#include <deque>
#include <thread>
#include <vector>

thread_local Coordinate threadIdx, blockIdx;
Coordinate gridDim;
static thread_local std::barrier<>*block_barrier, *warp_barrier;

void __syncthreads() { block_barrier->arrive_and_wait(); }
void __syncwarp() { warp_barrier->arrive_and_wait(); }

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
