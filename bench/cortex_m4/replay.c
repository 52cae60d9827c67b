/* Replays a recorded loop. For each tick it prints the instructions of the solve and of the
 * observation, and the inputs; then the bytes of the controller and of the deepest stack. */
#include <stdio.h>

#include "model.h"
#include "recording.h"

/* With qemu's -icount shift=0 an instruction takes 1 ns, and this timer counts down at 25 MHz. */
#define TIMER ((volatile unsigned *)0x40000000)
#define INSTRUCTIONS_PER_COUNT 40
#define PAINT 0xC0FFEE55u
#define PAINTED_WORDS 2048

static model_controller controller;
static unsigned counts[TICKS][2];
static float inputs[TICKS][MODEL_INPUTS];

int main(void) {
  volatile unsigned *stack;
  __asm volatile("mov %0, sp" : "=r"(stack));
  for (int i = 1; i <= PAINTED_WORDS; ++i) stack[-i] = PAINT;
  TIMER[2] = TIMER[1] = -1u, TIMER[0] = 1;
  if (model_init(&controller, Y_PAST, U_PAST, PAST)) return 1;
  for (int t = 0; t < TICKS; ++t) {
    const unsigned began = TIMER[1];
    model_solve(&controller, SETPOINTS[t], 1, 0, 0, inputs[t]);
    const unsigned solved = TIMER[1];
    model_observe(&controller, Y[t], U[t]);
    counts[t][0] = began - solved, counts[t][1] = solved - TIMER[1];
  }
  int depth = PAINTED_WORDS;
  while (stack[-depth] == PAINT) --depth;
  for (int t = 0; t < TICKS; ++t) {
    for (int k = 0; k < 2; ++k) printf("%u ", counts[t][k] * INSTRUCTIONS_PER_COUNT);
    for (int k = 0; k < MODEL_INPUTS; ++k) printf("%g ", inputs[t][k]);
  }
  printf("%u %d\n", (unsigned)sizeof controller, 4 * depth);
  return 0;
}
