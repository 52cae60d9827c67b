/* ${name}: a NARX model exported by fastcast. C99, with no heap and no changing globals.
 *
 * Outputs: ${output_names}
 * Inputs: ${input_names}
 */
#ifndef ${NAME}_MODEL_H
#define ${NAME}_MODEL_H

#ifdef __cplusplus
extern "C" {
#endif

typedef ${real} ${name}_real;

#define ${NAME}_OUTPUTS ${outputs}
#define ${NAME}_INPUTS ${inputs}
#define ${NAME}_Y_PAST ${y_depth} /* rows of y_past */
#define ${NAME}_U_PAST ${u_depth} /* rows of u_past */

/* Owned by the caller; copy it by assignment. Each history ends in room for the current row. */
typedef struct {
  ${name}_real y[${y_room}];
  ${name}_real u[${u_room}];
  ${name}_real terms[${terms}];
} ${name}_state;

/* Arrays are rows end to end, newest last. One with no elements may be null. Each function
 * returns 0; or, if a value is not finite or has diverged, 1, leaving the history as it was. */

int ${name}_init(${name}_state *state, const ${name}_real *y_past, const ${name}_real *u_past);

/* Writes the next output to y. */
int ${name}_predict(${name}_state *state, const ${name}_real *u, ${name}_real *y);

/* Writes the next output to y, and records it as if it had been measured. */
int ${name}_step(${name}_state *state, const ${name}_real *u, ${name}_real *y);

/* Records a measurement and the input that led to it. */
int ${name}_observe(${name}_state *state, const ${name}_real *y, const ${name}_real *u);

#ifdef __cplusplus
}
#endif

#endif
