/* Unpacking the archive at the end of the weights, which native/weights_file.py describes. */

#ifndef TOSASPV_ARCHIVE_H
#define TOSASPV_ARCHIVE_H

#include "calls.h"

/* Fills `unpacked` with the first `count` bytes of an LZMA stream. */
tosaspv_status tosaspv_unpack(const uint8_t *stream, size_t size, uint8_t *unpacked, size_t count);

#endif
