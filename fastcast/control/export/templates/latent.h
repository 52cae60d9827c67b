#define ${NAME}_STATES ${latent}
#define ${NAME}_FEWEST_ROWS ${fewest_rows} /* that ${name}_init takes */
#define ${NAME}_U_PAST ${u_depth} /* the longest delay of an input, in rows */

/* y begins with the latent states, and L diag(d) L' is their covariance. */
typedef struct {
  ${name}_wide y[${y_room}];
  ${name}_real u[${u_room}];
  ${name}_real L[${latent}][${latent}], d[${latent}];
} ${name}_estimate;

/* Owned by the caller; copy it by assignment. All but `now` is room to work in. */
typedef struct {
  ${name}_estimate now;
  ${name}_wide terms[${terms}];
  ${name}_real work[${terms}], slopes[${width}][${taps}], errors[${width}][${latent} + ${width}];
} ${name}_state;

/* Estimates the state from `rows` rows of each history. Give 50 more than ${NAME}_U_PAST if you
 * can. y_past may have NaN, but not only NaN. */
int ${name}_init(${name}_state *state, const ${name}_real *y_past, const ${name}_real *u_past,
    long rows);

/* Starts with no history: from the mean state, as if the input had been held at u. */
int ${name}_reset(${name}_state *state, const ${name}_real *u);

/* Corrects the state by a measurement and the input that led to it. NaN in y is an output that was
 * not measured. */
int ${name}_observe(${name}_state *state, const ${name}_real *y, const ${name}_real *u);
