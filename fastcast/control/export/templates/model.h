/* ${name}: a ${kind} model exported by fastcast. C99, with no heap and no changing globals.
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
typedef ${wide} ${name}_wide; /* for the model's own use */

#define ${NAME}_OUTPUTS ${outputs}
#define ${NAME}_INPUTS ${inputs}

/* Arrays are rows end to end, newest last. One with no elements may be null. Each function
 * returns 0; or, if a value is not finite or has diverged, 1, leaving the history as it was. */

${declarations}
#ifdef __cplusplus
}
#endif

#endif
