/* Small files of the kernel's, and memfds. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Reads once, and ends the text. It is empty if the file cannot be read. Keeps errno. */
void file_read_text(const char *path, char *text, size_t size);

/* A memfd that cannot shrink under a reader, and closes on exec; or -1 with errno. */
int memfd_make(const char *name, size_t bytes);

/* False with errno, and never with a signal. */
bool file_grow(int fd, size_t bytes);
