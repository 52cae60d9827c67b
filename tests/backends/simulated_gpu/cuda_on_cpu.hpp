// Just enough of CUDA to run a kernel on CPU threads, one block at a time.
#include <barrier>
#include <cmath>
#include <thread>
#include <vector>

using std::exp, std::fabs, std::fma, std::sin, std::tanh;

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __align__(bytes)

struct Coordinate {
  unsigned x;
};
static thread_local Coordinate threadIdx, blockIdx;
static Coordinate gridDim;
static std::barrier<>* block_barrier;

static void __syncthreads() { block_barrier->arrive_and_wait(); }

template <class Kernel>
void run_grid(unsigned blocks, unsigned threads, Kernel kernel) {
  std::barrier<> barrier(threads);
  block_barrier = &barrier;
  gridDim.x = blocks;
  std::vector<std::jthread> running;
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([=] {
      for (threadIdx.x = thread, blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        kernel();
        __syncthreads();
      }
    });
  }
}
