int ${name}_init(${name}_state *state, const real *y_past, const real *u_past) {
  if (!all_finite(y_past, ${NAME}_Y_PAST * OUTPUTS) || !all_finite(u_past, U_NOW)) return 1;
  for (long t = 0; t < ${NAME}_Y_PAST; ++t) encode(state->y + t * WIDTH, y_past + t * OUTPUTS);
  copy(state->u, u_past, U_NOW);
  return 0;
}

int ${name}_predict(${name}_state *state, const real *u, real *y) {
  if (!all_finite(u, INPUTS)) return 1;
  copy(state->u + U_NOW, u, INPUTS);
  if (advance(state->y + Y_NOW, state->u + U_NOW, state->terms)) return 1;
  decode(y, state->y + Y_NOW);
  return 0;
}

int ${name}_step(${name}_state *state, const real *u, real *y) {
  if (${name}_predict(state, u, y)) return 1;
  commit(state->y, state->u);
  return 0;
}

int ${name}_observe(${name}_state *state, const real *y, const real *u) {
  if (!all_finite(y, OUTPUTS) || !all_finite(u, INPUTS)) return 1;
  encode(state->y + Y_NOW, y);
  copy(state->u + U_NOW, u, INPUTS);
  commit(state->y, state->u);
  return 0;
}
