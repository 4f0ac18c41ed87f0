#include "compat.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bgworker/kafka/small_file.h"

constexpr off_t LARGEST_FILE = 1024 * 1024;

static const char *
read_all(int file, StringInfo contents)
{
	struct stat status;
	ssize_t count = 1;

	if (fstat(file, &status) != 0)
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return "not a regular file";
	if (status.st_size > LARGEST_FILE)
		return "larger than 1 MB";

	*contents = (StringInfoData){.maxlen = (int) status.st_size + 1};
	contents->data = palloc_extended(contents->maxlen, MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
	if (contents->data == nullptr)
		return strerror(ENOMEM);
	while (contents->len < status.st_size && count > 0)
	{
		count = read(file, contents->data + contents->len, status.st_size - contents->len);
		contents->len += (int) Max(count, 0);
	}
	if (count >= 0)
		return nullptr;
	pfree(contents->data);
	return strerror(errno);
}

const char *
small_file_read(const char *path, StringInfo contents)
{
	int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (file < 0)
		return strerror(errno);
	const char *problem = read_all(file, contents);
	close(file);
	return problem;
}
