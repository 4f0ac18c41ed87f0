#include "compat.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "pgstat.h"

#include "bgworker/process/wakeup.h"

static int pipe_ends[2];
static WaitEventSet *events;

void
wakeup_open(void)
{
	if (pipe(pipe_ends) != 0 || !pg_set_noblock(pipe_ends[0]) || !pg_set_noblock(pipe_ends[1]))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not create a pipe: %m"));
	events = CreateWaitEventSet(nullptr, 3);
	AddWaitEventToSet(events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, nullptr);
	AddWaitEventToSet(events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, nullptr, nullptr);
	AddWaitEventToSet(events, WL_SOCKET_READABLE, pipe_ends[0], nullptr, nullptr);
}

/* A byte written here wakes the relay. */
int
wakeup_descriptor(void)
{
	return pipe_ends[1];
}

void
wakeup_from_thread(void)
{
	/* A full pipe wakes the relay as well. */
	[[maybe_unused]] ssize_t written = write(pipe_ends[1], "", 1);
}

void
wakeup_wait(long timeout)
{
	WaitEvent event;
	char bytes[256];

	if (WaitEventSetWait(events, timeout, &event, 1, PG_WAIT_EXTENSION) == 1 &&
		(event.events & WL_SOCKET_READABLE))
		while (read(pipe_ends[0], bytes, sizeof(bytes)) == sizeof(bytes))
			;
	ResetLatch(MyLatch);
}

/* With all signals blocked, since the server's handlers must run on the main thread. */
bool
wakeup_start_thread(void *(*work)(void *), void *argument)
{
	sigset_t all;

	sigfillset(&all);
	sigset_t own;
	pthread_sigmask(SIG_SETMASK, &all, &own);
	pthread_t thread;
	bool started = pthread_create(&thread, nullptr, work, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &own, nullptr);
	if (started)
		pthread_detach(thread);
	return started;
}
