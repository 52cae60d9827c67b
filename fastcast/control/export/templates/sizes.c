/* See ${header}.h. */
#include "${header}.h"

#include <math.h>

typedef ${name}_real real;
typedef ${name}_wide wide;

/* The model makes one row at each step: any latent states, then the outputs after any reduction.
 * Rows are held less the operating point, ORIGIN, so that an offset costs no digits. */
#define OUTPUTS ${NAME}_OUTPUTS
#define INPUTS ${NAME}_INPUTS
#define WIDTH ${width}
#define LATENT ${latent}
#define Y_NOW ${y_now} /* the values in the history of rows */
#define U_NOW ${u_now} /* and in that of inputs */
#define Y_TAPS ${y_taps}
#define TAPS ${taps} /* the values that a step reads: first of rows, then of inputs */
#define PRODUCTS ${products}
#define NODES ${nodes}
#define TERMS (1 + TAPS + PRODUCTS + NODES)
#define TERMS_OF(k) ${terms_of} /* the leading terms that column k reads */
#define DIFFERENCE ${difference}
#define REDUCED ${reduced}
#define LIMIT ${limit}

${tables}
