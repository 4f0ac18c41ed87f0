/* Reads a file that an operator has named, without hanging on a FIFO or filling memory. */
#ifndef OUTBOX_SMALL_FILE_H
#define OUTBOX_SMALL_FILE_H

#include "lib/stringinfo.h"

/* Returns NULL and initialises contents, or returns what is wrong with the file. Never raises. */
[[nodiscard]] extern const char *small_file_read(const char *path, StringInfo contents);

#endif
