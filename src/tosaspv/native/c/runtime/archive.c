/* A reader of raw LZMA with lc = 3, lp = 0 and pb = 0. Each bit is range coded, with a chance of
   being 0 that adapts to the bits seen in the same context. */

#include "archive.h"

#include "weights.h"

typedef uint16_t chance;
enum { CHANCE_BITS = 11, CERTAIN = 1 << CHANCE_BITS, ADAPTATION = 5, LEAST_RANGE = 1 << 24 };
/* A state stands for the kinds of the last few items. In the first seven the last is a literal. */
enum { STATES = 12, LITERAL_STATES = 7, RECENT = 4, LEAST_LENGTH = 2 };

typedef struct length_chances {
    chance is_longer[2], short_bits[2][8], long_bits[256];
} length_chances;

typedef struct chances {
    chance is_copy[STATES], is_recent[STATES], is_older[RECENT - 1][STATES], is_long[STATES];
    chance literals[8][3 * 256];
    length_chances new_lengths, recent_lengths;
    chance slots[4][64], near_bits[128], last_bits[16];
} chances;

typedef struct decoder {
    const uint8_t *next, *end;
    bool is_cut_short;
    uint32_t range, code, state;
    uint32_t distances[RECENT]; /* Less one, and latest first. */
    union {
        chances of;
        chance all[sizeof(chances) / sizeof(chance)];
    } odds;
} decoder;

static void take_byte(decoder *from) {
    from->is_cut_short = from->next == from->end;
    from->code = (from->code << 8) | (from->is_cut_short ? 0 : *from->next++);
}

/* Whether the code lies past this much of the range, which then narrows to the code's side. */
static uint32_t split(decoder *from, uint32_t first_part, uint32_t second_part) {
    const bool is_past = from->code >= first_part;
    from->code -= is_past ? first_part : 0;
    from->range = is_past ? second_part : first_part;
    if (from->range < LEAST_RANGE) {
        from->range <<= 8;
        take_byte(from);
    }
    return is_past;
}

static uint32_t bit(decoder *from, chance *of_zero) {
    const uint32_t part = (from->range >> CHANCE_BITS) * *of_zero;
    const uint32_t found = split(from, part, from->range - part);
    *of_zero = (chance)(found ? *of_zero - (*of_zero >> ADAPTATION)
                              : *of_zero + ((CERTAIN - *of_zero) >> ADAPTATION));
    return found;
}

/* The context of each bit is the bits before it, after a leading 1. */
static uint32_t high_bits_first(decoder *from, chance *tree, uint32_t count) {
    uint32_t node = 1;
    for (uint32_t i = 0; i < count; i++) {
        node = (2 * node) + bit(from, &tree[node]);
    }
    return node - (1U << count);
}

static uint32_t low_bits_first(decoder *from, chance *tree, uint32_t count) {
    const uint32_t reversed = high_bits_first(from, tree, count);
    uint32_t number = 0;
    for (uint32_t i = 0; i < count; i++) {
        number = (2 * number) + ((reversed >> i) & 1);
    }
    return number;
}

/* After a copy, the byte that would have come next is a context too, until a bit differs. */
static uint8_t literal(decoder *from, const uint8_t *unpacked, size_t at) {
    chance *tree = from->odds.of.literals[at ? unpacked[at - 1] >> 5 : 0];
    bool agrees = from->state >= LITERAL_STATES;
    const uint32_t expected = agrees ? unpacked[at - from->distances[0] - 1] : 0;
    uint32_t node = 1;
    for (int place = 7; place >= 0; place--) {
        const uint32_t guess = (expected >> place) & 1;
        const uint32_t found = bit(from, &tree[node + (agrees ? 256 * (1 + guess) : 0)]);
        agrees = agrees && found == guess;
        node = (2 * node) + found;
    }
    static const uint8_t next_states[STATES] = {0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5};
    from->state = next_states[from->state];
    return (uint8_t)node;
}

static uint32_t length_of(decoder *from, length_chances *of) {
    for (uint32_t group = 0; group < 2; group++) {
        if (!bit(from, &of->is_longer[group])) {
            return LEAST_LENGTH + (8 * group) + high_bits_first(from, of->short_bits[group], 3);
        }
    }
    return LEAST_LENGTH + 16 + high_bits_first(from, of->long_bits, 8);
}

/* A slot gives the two highest bits of a distance, and the count of the others. */
static uint32_t distance_of(decoder *from, uint32_t length) {
    chances *of = &from->odds.of;
    const uint32_t slot = high_bits_first(from, of->slots[length < 5 ? length - 2 : 3], 6);
    if (slot < 4) {
        return slot;
    }
    const uint32_t count = (slot / 2) - 1;
    uint32_t distance = (2 + (slot & 1)) << count;
    if (count < 6) {
        return distance + low_bits_first(from, &of->near_bits[distance - slot], count);
    }
    for (uint32_t place = count - 1; place >= 4; place--) {
        distance += split(from, from->range / 2, from->range / 2) << place;
    }
    return distance + low_bits_first(from, of->last_bits, 4);
}

static void make_latest(decoder *from, uint32_t age, uint32_t distance) {
    memmove(from->distances + 1, from->distances, age * sizeof distance);
    from->distances[0] = distance;
}

/* Gives the length of a copy, whose distance becomes the latest. */
static uint32_t copy(decoder *from) {
    chances *of = &from->odds.of;
    const uint32_t state = from->state;
    const bool follows_literal = state < LITERAL_STATES;
    if (!bit(from, &of->is_recent[state])) {
        const uint32_t length = length_of(from, &of->new_lengths);
        make_latest(from, RECENT - 1, distance_of(from, length));
        from->state = follows_literal ? 7 : 10;
        return length;
    }
    uint32_t age = 0;
    while (age < RECENT - 1 && bit(from, &of->is_older[age][state])) {
        age++;
    }
    if (age == 0 && !bit(from, &of->is_long[state])) {
        from->state = follows_literal ? 9 : 11;
        return 1;
    }
    make_latest(from, age, from->distances[age]);
    from->state = follows_literal ? 8 : 11;
    return length_of(from, &of->recent_lengths);
}

static bool decode(decoder *from, uint8_t *unpacked, size_t count) {
    size_t at = 0;
    while (at < count && !from->is_cut_short) {
        if (!bit(from, &from->odds.of.is_copy[from->state])) {
            unpacked[at] = literal(from, unpacked, at);
            at++;
            continue;
        }
        const size_t length = copy(from);
        if (from->distances[0] >= at) {
            return false;
        }
        const uint8_t *source = unpacked + at - from->distances[0] - 1;
        const size_t end = length < count - at ? at + length : count;
        while (at < end) { /* It may read what it has just written. */
            unpacked[at++] = *source++;
        }
    }
    return !from->is_cut_short;
}

tosaspv_status tosaspv_unpack(const uint8_t *stream, size_t size, uint8_t *unpacked, size_t count) {
    decoder *from = NULL;
    ALLOCATE(from, decoder, 1);
    from->next = stream;
    from->end = stream + size;
    from->range = UINT32_MAX;
    for (size_t i = 0; i < sizeof(chances) / sizeof(chance); i++) {
        from->odds.all[i] = CERTAIN / 2;
    }
    for (int i = 0; i < 5; i++) {
        take_byte(from);
    }
    const bool is_whole = decode(from, unpacked, count);
    free(from);
    return is_whole ? success() : damaged_weights();
}
