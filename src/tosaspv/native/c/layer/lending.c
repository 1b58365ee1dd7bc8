#include "lending.h"

static tosaspv_status fill(tosaspv_session *borrower, const tosaspv_session *lender,
                           const VkBuffer *scratch) {
    const uint32_t place_count = lender->held.first_of_kind[TOSASPV_KIND_COUNT];
    ALLOCATE(borrower->plans, const tosaspv_plan *, 1);
    ALLOCATE(borrower->held.places, place, place_count);
    memcpy(borrower->held.places, lender->held.places, place_count * sizeof(place));
    for (uint32_t i = 0; i < lender->program->scratch_buffer_count; i++) {
        *place_of_buffer(&borrower->held, 0, TOSASPV_SCRATCH, i) =
            tosaspv_place_of(&borrower->on, (tosaspv_range){scratch[i], 0});
    }
    return tosaspv_create_sets(&borrower->on, &borrower->compute, 1);
}

tosaspv_status borrow(const tosaspv_session *lender, const VkBuffer *scratch,
                      tosaspv_session **borrower) {
    tosaspv_session *made = NULL;
    ALLOCATE(made, tosaspv_session, 0);
    *made = *lender;
    made->plans = NULL;
    made->held.places = NULL;
    made->compute.pool = VK_NULL_HANDLE;
    made->compute.sets = NULL;
    made->is_uploaded = true; /* It will be, before any of its commands is submitted. */
    const tosaspv_status status = fill(made, lender, scratch);
    *borrower = status.result == VK_SUCCESS ? made : NULL;
    if (!*borrower) {
        give_back(made);
    }
    return status;
}

void give_back(tosaspv_session *borrower) {
    if (borrower) {
        RELEASE(&borrower->on, DestroyDescriptorPool, borrower->compute.pool);
        free((void *)borrower->compute.sets);
        free(borrower->held.places);
        free((void *)borrower->plans);
        free(borrower);
    }
}

void release_scratch(tosaspv_session *lender) {
    for (uint32_t i = 0; i < lender->program->scratch_buffer_count; i++) {
        owned_buffer *owned = &lender->held.own[lender->held.first_of_kind[TOSASPV_SCRATCH] + i];
        RELEASE(&lender->on, DestroyBuffer, owned->buffer);
        RELEASE(&lender->on, FreeMemory, owned->memory);
    }
}
