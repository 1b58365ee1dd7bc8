/* Whether tables from a file stay within their arrays, their buffers and the weights. */

#ifndef TOSASPV_VERIFYING_H
#define TOSASPV_VERIFYING_H

#include "calls.h"

/* The name of the first table that does not, or NULL. */
const char *tosaspv_faulty_table(const tosaspv_model *model);

#endif
