/* Prints the nanoseconds of each step of an exported model, in groups that outlast the clock. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>

#include "model.h"

enum { SAMPLES = 100000, GROUP = 8 };

int main(void) {
  static double elapsed[SAMPLES];
  model_real past[MODEL_Y_PAST * MODEL_OUTPUTS], y[MODEL_OUTPUTS];
  model_state state;
  for (int i = 0; i < MODEL_Y_PAST * MODEL_OUTPUTS; ++i) {
    if (scanf("%lf", &past[i]) != 1) return 1;
  }
  int failures = model_init(&state, past, NULL);
  for (int i = 0; i < SAMPLES; ++i) {
    struct timespec began, ended;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int j = 0; j < GROUP; ++j) failures += model_step(&state, NULL, y);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    elapsed[i] = 1e9 * (ended.tv_sec - began.tv_sec) + (ended.tv_nsec - began.tv_nsec);
  }
  for (int i = 0; i < SAMPLES; ++i) printf("%.1f\n", elapsed[i] / GROUP);
  return failures != 0;
}
