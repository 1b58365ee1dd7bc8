/* Several sessions of the runtime on one set of kernels and constants.

   A data graph pipeline holds the lender, which never runs. Each borrower has one frame, and works
   in buffers that it is given. */

#ifndef TOSASPV_LENDING_H
#define TOSASPV_LENDING_H

#include "session.h"

/* `scratch` has a buffer for each of the program's `scratch_sizes`. */
tosaspv_status borrow(const tosaspv_session *lender, const VkBuffer *scratch,
                      tosaspv_session **borrower);
void give_back(tosaspv_session *borrower);

/* A lender needs its working memory only for the upload's preparations. */
void release_scratch(tosaspv_session *lender);

#endif
