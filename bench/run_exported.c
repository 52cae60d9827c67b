/* A free run of an exported model, for ctypes. */
#include "model.h"

int run(const model_real* y_past, const model_real* u_past, const model_real* u, long steps,
        model_real* y) {
  static model_state state;
#ifdef HISTORY_ROWS
  int failures = model_init(&state, y_past, u_past, HISTORY_ROWS);
#else
  int failures = model_init(&state, y_past, u_past);
#endif
  for (long t = 0; t < steps; ++t) {
    failures += model_step(&state, u + t * MODEL_INPUTS, y + t * MODEL_OUTPUTS);
  }
  return failures;
}
