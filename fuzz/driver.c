/*
 * Runs libFuzzer inside a single-user backend, since the code under test calls the server. The linker
 * sends this library's palloc() to malloc(), so that AddressSanitizer sees the ends of each allocation.
 */
#include "compat.h"

#include <malloc.h>
#include <signal.h>

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "fuzz/targets.h"

PG_MODULE_MAGIC;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8 *data, size_t size));
extern void *wrapped_palloc(Size size) __asm__("__wrap_palloc");
extern void *wrapped_palloc0(Size size) __asm__("__wrap_palloc0");
extern void wrapped_pfree(void *pointer) __asm__("__wrap_pfree");
extern void *wrapped_repalloc(void *pointer, Size size) __asm__("__wrap_repalloc");

static FuzzTarget target;
static MemoryContext input_context;

/* It ends with the current memory context, as the real one does. */
void *
wrapped_palloc(Size size)
{
	MemoryContextCallback *release = MemoryContextAlloc(CurrentMemoryContext, sizeof(MemoryContextCallback));

	*release = (MemoryContextCallback){free, malloc(size)};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, release);
	return release->arg;
}

void *
wrapped_palloc0(Size size)
{
	return memset(wrapped_palloc(size), 0, size);
}

void *
wrapped_repalloc(void *pointer, Size size)
{
	return memcpy(wrapped_palloc(size), pointer, Min(size, malloc_usable_size(pointer)));
}

void
wrapped_pfree(void *pointer)
{
}

bool fuzz_may_refuse;

static int
run(const uint8 *data, size_t size)
{
	MemoryContextSwitchTo(input_context);
	PG_TRY();
	{
		target((Bytes){(const char *) data, (int) size});
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(input_context);
		if (!fuzz_may_refuse || ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_INTERNAL_ERROR)
		{
			EmitErrorReport();
			abort();
		}
		FlushErrorState();
	}
	PG_END_TRY();
	MemoryContextReset(input_context);
	return 0;
}

/* Takes the target's name and libFuzzer's options as a text[], and ends the process. */
PG_FUNCTION_INFO_V1(outbox_fuzz);
Datum
outbox_fuzz(PG_FUNCTION_ARGS)
{
	Datum *words;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), TEXTOID, -1, false, TYPALIGN_INT, &words, nullptr, &count);
	char **arguments = palloc0(sizeof(char *) * (count + 1));
	for (int i = 0; i < count; i++)
		arguments[i] = TextDatumGetCString(words[i]);
	target = fuzz_target(arguments[0]);
	input_context = AllocSetContextCreate(CurrentMemoryContext, "fuzz input", ALLOCSET_DEFAULT_SIZES);

	/* libFuzzer only takes signals that have no handler. */
	signal(SIGALRM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGFPE, SIG_DFL);
	exit(LLVMFuzzerRunDriver(&count, &arguments, run));
}
