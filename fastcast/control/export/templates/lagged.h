#define ${NAME}_Y_PAST ${y_depth} /* rows of y_past */
#define ${NAME}_U_PAST ${u_depth} /* rows of u_past */

/* Owned by the caller; copy it by assignment. Each history ends in room for the current row. */
typedef struct {
  ${name}_wide y[${y_room}];
  ${name}_real u[${u_room}];
  ${name}_wide terms[${terms}];
} ${name}_state;

int ${name}_init(${name}_state *state, const ${name}_real *y_past, const ${name}_real *u_past);

/* Records a measurement and the input that led to it. */
int ${name}_observe(${name}_state *state, const ${name}_real *y, const ${name}_real *u);
