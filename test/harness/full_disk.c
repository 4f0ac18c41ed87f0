/*
 * Preloaded into a test's server. While the file that FULL_DISK_SWITCH names exists, no table or
 * temporary file can grow, but WAL can. Unlike a small file system, this needs no privileges.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define NEXT(function) ((typeof(&function)) dlsym(RTLD_NEXT, #function))

static bool
lacks_space(int descriptor, off_t end)
{
	const char *switch_file = getenv("FULL_DISK_SWITCH");
	int saved_errno = errno;
	char link[64];
	char path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
	struct stat file;
	bool lacks = switch_file != nullptr && access(switch_file, F_OK) == 0 &&
				 readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/data/base/") != nullptr &&
				 fstat(descriptor, &file) == 0 && end > file.st_size;
	errno = lacks ? ENOSPC : saved_errno;
	return lacks;
}

ssize_t
pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
	if (lacks_space(descriptor, offset + (off_t) size))
		return -1;
	return NEXT(pwrite)(descriptor, bytes, size, offset);
}

ssize_t
pwritev(int descriptor, const struct iovec *parts, int count, off_t offset)
{
	off_t end = offset;

	for (int i = 0; i < count; i++)
		end += (off_t) parts[i].iov_len;
	return lacks_space(descriptor, end) ? -1 : NEXT(pwritev)(descriptor, parts, count, offset);
}

int
posix_fallocate(int descriptor, off_t offset, off_t size)
{
	return lacks_space(descriptor, offset + size) ? ENOSPC : NEXT(posix_fallocate)(descriptor, offset, size);
}
