#include "compact_code.h"

#include "weights.h"

enum { MAGIC = 0x07230203, HEADER_WORDS = 5, BOUND_WORD = 3, MOST_IDS = 1 << 22 };
enum { LITERAL, NEAR_ID, CONSTANT, FAR_ID };
enum { OPCODES = 256, POSITIONS = 8, RESULT_POSITION = 2 };

typedef struct numbers {
    const uint8_t *next, *end;
    bool is_cut_short;
} numbers;

/* The constants, or the other ids. */
typedef struct ranking {
    uint32_t count;
    uint32_t *ids;
    uint32_t last_ranks[OPCODES][POSITIONS];
} ranking;

typedef struct restoration {
    numbers main, uses;
    ranking constants, others;
    uint32_t last_result;
} restoration;

static uint64_t next_number(numbers *from) {
    uint64_t number = 0;
    for (int shift = 0; from->next < from->end && shift < 64; shift += 7) {
        number |= (uint64_t)(*from->next & 0x7F) << shift;
        if (*from->next++ < 0x80) {
            return number;
        }
    }
    from->is_cut_short = true;
    return 0;
}

static uint32_t moved(uint32_t rank, uint64_t difference) {
    const uint32_t half = (uint32_t)(difference / 2);
    return difference & 1 ? rank - half - 1 : rank + half;
}

/* It leaves `main` at the first instruction. */
static bool rank_ids(restoration *work, uint32_t bound) {
    uint64_t left = next_number(&work->main);
    uint64_t next_constant = left ? next_number(&work->main) : bound;
    for (uint32_t id = 0; id < bound; id++) {
        ranking *kind = id == next_constant ? &work->constants : &work->others;
        kind->ids[kind->count++] = id;
        if (id == next_constant) {
            next_constant = --left ? id + next_number(&work->main) : bound;
        }
    }
    const uint64_t size = next_number(&work->main);
    if (left || size > (uint64_t)(work->main.end - work->main.next)) {
        return false;
    }
    work->uses.next = work->main.next;
    work->uses.end = work->main.next += size;
    return true;
}

static bool read_operand(restoration *work, uint32_t opcode, uint32_t position, uint32_t *word) {
    const uint64_t number = next_number(&work->main);
    const uint64_t tag = number % 4;
    if (tag == LITERAL) {
        *word = (uint32_t)(number / 4);
        return true;
    }
    ranking *kind = tag == CONSTANT ? &work->constants : &work->others;
    const uint32_t column = position < POSITIONS ? position : POSITIONS - 1;
    uint32_t *rank = &kind->last_ranks[opcode % OPCODES][column];
    *rank = moved(tag == NEAR_ID ? work->last_result : *rank,
                  tag == CONSTANT ? next_number(&work->uses) : number / 4);
    if (tag != CONSTANT && position == RESULT_POSITION) {
        work->last_result = *rank;
    }
    *word = *rank < kind->count ? kind->ids[*rank] : 0;
    return *word != 0;
}

static bool read_instructions(restoration *work, uint32_t *words, size_t count) {
    for (size_t at = HEADER_WORDS; at < count;) {
        const uint32_t first = words[at] = (uint32_t)next_number(&work->main);
        const uint32_t length = first >> 16;
        if (!length || length > count - at) {
            return false;
        }
        for (uint32_t position = 1; position < length; position++) {
            if (!read_operand(work, first, position, &words[at + position])) {
                return false;
            }
        }
        at += length;
    }
    return !work->main.is_cut_short && !work->uses.is_cut_short;
}

static tosaspv_status restore(restoration *work, uint32_t **words, size_t *count) {
    const uint64_t stated = next_number(&work->main);
    if (stated < HEADER_WORDS || stated > (uint64_t)(work->main.end - work->main.next)) {
        return damaged_weights();
    }
    *count = (size_t)stated;
    ALLOCATE(*words, uint32_t, *count);
    for (int i = 0; i < HEADER_WORDS; i++) {
        (*words)[i] = (uint32_t)next_number(&work->main);
    }
    const uint32_t bound = (*words)[BOUND_WORD];
    if (**words != MAGIC || bound > MOST_IDS) {
        return damaged_weights();
    }
    ALLOCATE(work->constants.ids, uint32_t, bound);
    ALLOCATE(work->others.ids, uint32_t, bound);
    const bool is_whole = rank_ids(work, bound) && read_instructions(work, *words, *count);
    return is_whole ? success() : damaged_weights();
}

tosaspv_status tosaspv_restore_code(const uint8_t *bytes, size_t size, uint32_t **words,
                                    size_t *count) {
    restoration *work = NULL;
    *words = NULL;
    ALLOCATE(work, restoration, 1);
    work->main.next = bytes;
    work->main.end = bytes + size;
    const tosaspv_status status = restore(work, words, count);
    free(work->constants.ids);
    free(work->others.ids);
    free(work);
    return status;
}
