// Just enough of CUDA to compile a kernel for CPU threads. It includes nothing, to compile quickly.
#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)
#define __align__(bytes)

#define OVERLOAD(name)                                          \
  inline float name(float z) { return __builtin_##name##f(z); } \
  inline double name(double z) { return __builtin_##name(z); }

inline namespace device_math {
OVERLOAD(exp)
OVERLOAD(fabs)
OVERLOAD(sin)
OVERLOAD(tanh)
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
}  // namespace device_math

struct Coordinate {
  unsigned x;
};
extern thread_local Coordinate threadIdx, blockIdx;
extern Coordinate gridDim;

void __syncthreads();
void __syncwarp();
// The one instruction that a kernel writes out is the product on tensor cores, in elm.cu.
void mma_m16n8k4(void* upper_sums, void* lower_sums, double upper, double lower, double right);
#define asm(...) mma_m16n8k4(low, high, low_weight, high_weight, input)
void run_grid(unsigned blocks, unsigned threads, bool flushes, void (*kernel)(void*), void* data);
