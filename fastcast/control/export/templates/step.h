/* Writes the next output to y. */
int ${name}_predict(${name}_state *state, const ${name}_real *u, ${name}_real *y);

/* Writes the next output to y, and moves on a step with no measurement. */
int ${name}_step(${name}_state *state, const ${name}_real *u, ${name}_real *y);
