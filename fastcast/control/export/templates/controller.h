/* ${name}: a predictive controller exported by fastcast. C99, with no heap and no changing globals.
 *
 * Outputs: ${output_names}
 * Inputs: ${input_names}
 * Measured inputs: ${measured_names}
 */
#ifndef ${NAME}_CONTROLLER_H
#define ${NAME}_CONTROLLER_H

#ifdef __cplusplus
extern "C" {
#endif

typedef ${real} ${name}_real;

#define ${NAME}_OUTPUTS ${channels}
#define ${NAME}_INPUTS ${inputs}
#define ${NAME}_CONTROLS ${controls} /* the inputs that are not measured */
#define ${NAME}_HORIZON ${horizon}
#define ${NAME}_STEPS ${steps} /* that are predicted */
#define ${NAME}_FEWEST_ROWS ${fewest_rows} /* that ${name}_init takes */

/* The observer is the model with constant disturbances among its states. The controller runs it. */
typedef ${real} ${name}_observer_real;
typedef ${wide} ${name}_observer_wide;
#define ${NAME}_OBSERVER_OUTPUTS ${outputs}
#define ${NAME}_OBSERVER_INPUTS ${inputs}
${declarations}
/* From the least grave to the gravest. The input is within its bounds under each. */
enum {
  ${NAME}_OK,
  ${NAME}_OUT_OF_REACH,   /* the prediction ends away from the set point */
  ${NAME}_UNCONVERGED,    /* the solver stopped early, with the best plan so far */
  ${NAME}_NO_MEASUREMENT, /* a value was missing from the last observation, or from this call */
  ${NAME}_DIVERGED        /* the prediction blew up, and the input is only a safe one */
};

/* Room for one solve. Controls and outputs are counted in spreads here. */
typedef struct {
  ${name}_real u[${run_inputs}], trial[${variables}], sensitivity[2][${width}][${variables}];
  ${name}_real target[${rows}], prediction[${rows}], outputs[${rows}], change[${rows}];
  ${name}_real jacobian[${rows}][${variables}];
  ${name}_real hessian[${variables}][${variables}], basis[${variables}][${variables}];
  ${name}_real start[${variables}], x[${variables}], low[${variables}], high[${variables}];
  ${name}_real gradient[${variables}], descent[${variables}], weights[${variables}];
  ${name}_real sum[${variables}], damping;
  signed char marks[2 * ${variables} + ${rows}];
  long rank, extent;
} ${name}_work;

/* Owned by the caller; copy it by assignment. After a solve, `plan` holds a row of controls for
 * each step of the horizon, and `iterations` the Gauss-Newton steps that it took. */
typedef struct {
  ${name}_real plan[${variables}];
  long iterations, elapsed;
  int is_blind;
  ${name}_real last[${inputs}], residual[${channels}];
  ${name}_observer_state observer;
  ${name}_work work;
} ${name}_controller;

/* Arrays are rows end to end, newest last. */

/* Estimates the state and the disturbances from `rows` rows of each history. Returns 1, and must be
 * called again, if there are too few, an input is not finite, or no output was measured. */
int ${name}_init(${name}_controller *c, const ${name}_real *y_past, const ${name}_real *u_past,
    long rows);

/* Writes the row of inputs to apply now to u, and returns a status. `setpoint` and `measured` each
 * have so many rows, from this step on, and their last is held. With no rows of `measured`, those
 * last observed are held. If a set point is missing or a value is not finite, the input is held. */
int ${name}_solve(${name}_controller *c, const ${name}_real *setpoint, long setpoint_rows,
    const ${name}_real *measured, long measured_rows, ${name}_real *u);

/* Records the measurement that followed, and the inputs that were really applied. NaN or infinity
 * marks a missing value. */
void ${name}_observe(${name}_controller *c, const ${name}_real *y, const ${name}_real *u);

#ifdef __cplusplus
}
#endif

#endif
