#include "float_controls.h"

enum { HEADER_WORDS = 5, LENGTH_SHIFT = 16, OPCODE_MASK = 0xFFFF, FLOAT_BITS = 32 };
enum { OP_EXTENSION = 10, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17 };
/* The five modes are numbered in a row, and their capabilities follow in the same order. */
enum { FIRST_MODE = 4459, PRESERVE_SPECIALS = 4461, ROUND_TO_NEAREST = 4462, MODE_COUNT = 5 };
enum { FIRST_CAPABILITY = FIRST_MODE + MODE_COUNT, MODE_WORDS = 4 };

/* 0 at the module's end, or at an instruction that runs past it. */
static size_t length_at(const uint32_t *words, size_t count, size_t at) {
    const size_t length = at < count ? words[at] >> LENGTH_SHIFT : 0;
    return length <= count - at ? length : 0;
}

/* A bit for the float control that this instruction sets, or 0. */
static uint32_t control_of(const uint32_t *instruction) {
    const bool is_mode = instruction[0] == (MODE_WORDS << LENGTH_SHIFT | OP_EXECUTION_MODE);
    return is_mode && instruction[2] - FIRST_MODE < MODE_COUNT ? 1U << (instruction[2] - FIRST_MODE)
                                                               : 0;
}

static bool is_lacking(const uint32_t *mode, float_controls offered) {
    return mode[3] == FLOAT_BITS &&
           ((mode[2] == PRESERVE_SPECIALS && !offered.preserves_specials) ||
            (mode[2] == ROUND_TO_NEAREST && !offered.rounds_to_nearest));
}

/* `kept` has a bit for each control that stays. */
static bool stays(const uint32_t *instruction, size_t length, float_controls offered,
                  uint32_t kept) {
    const char extension[] = "SPV_KHR_float_controls";
    const uint32_t opcode = instruction[0] & OPCODE_MASK;
    if (opcode == OP_CAPABILITY && length == 2 && instruction[1] - FIRST_CAPABILITY < MODE_COUNT) {
        return (kept >> (instruction[1] - FIRST_CAPABILITY)) & 1;
    }
    if (opcode == OP_EXTENSION && (length - 1) * sizeof *instruction >= sizeof extension) {
        return kept || memcmp(instruction + 1, extension, sizeof extension) != 0;
    }
    return !control_of(instruction) || !is_lacking(instruction, offered);
}

size_t tosaspv_with_controls(uint32_t *words, size_t count, float_controls offered) {
    uint32_t kept = 0;
    for (size_t at = HEADER_WORDS; length_at(words, count, at); at += length_at(words, count, at)) {
        if (control_of(words + at) && !is_lacking(words + at, offered)) {
            kept |= control_of(words + at);
        }
    }
    size_t copied = HEADER_WORDS;
    for (size_t at = HEADER_WORDS, length = 0; length_at(words, count, at); at += length) {
        length = length_at(words, count, at);
        if (stays(words + at, length, offered, kept)) {
            memmove(words + copied, words + at, length * sizeof *words);
            copied += length;
        }
    }
    return copied;
}
