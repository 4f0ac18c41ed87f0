/*
 * One stream of bytes, whose start is in a temporary file once it outgrows MEMORY_LIMIT. Rolling a
 * subtransaction back cuts the stream to the length that it had at that subtransaction's first emit.
 */
#include "compat.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "commands/tablespace.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "backend/buffer.h"
#include "store/catalog.h"
#include "store/log_writer.h"

constexpr int MEMORY_LIMIT = 4 * 1024 * 1024;
constexpr int READ_SIZE = 256 * 1024;

/* Each tuple follows its length. */
constexpr Size FRAME_HEADER = sizeof(uint64);
static_assert(FRAME_HEADER % MAXIMUM_ALIGNOF == 0, "tuples are read in place");
#define FRAME_SIZE(tuple_length) ((int) (FRAME_HEADER + MAXALIGN(tuple_length)))

typedef struct Mark
{
	int level; /* of the subtransaction */
	int64 length;
	int64 count;
	struct Mark *outer;
} Mark;

/* All of it lives in TopTransactionContext. */
static struct
{
	int64 count;
	File file; /* 0 until the first spill */
	int64 spilled;
	StringInfoData tail;
	Mark *mark;
} buffer;

int64
buffer_count(void)
{
	return buffer.count;
}

static void
spill(void)
{
	if (buffer.file <= 0)
	{
		ResourceOwner caller = CurrentResourceOwner;

		/* The file must outlive the statement and any subtransaction. */
		PrepareTempTablespaces();
		CurrentResourceOwner = TopTransactionResourceOwner;
		buffer.file = OpenTemporaryFile(false);
		CurrentResourceOwner = caller;
	}
	if (FileWrite(buffer.file, buffer.tail.data, buffer.tail.len, buffer.spilled, WAIT_EVENT_BUFFILE_WRITE) !=
		buffer.tail.len)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write events to a temporary file: %m"));
	buffer.spilled += buffer.tail.len;
	resetStringInfo(&buffer.tail);
}

static void
mark_subtransaction(void)
{
	int level = GetCurrentTransactionNestLevel();

	if (level == 1 || (buffer.mark != nullptr && buffer.mark->level == level))
		return;
	Mark *mark = MemoryContextAlloc(TopTransactionContext, sizeof(Mark));
	*mark = (Mark){level, buffer.spilled + buffer.tail.len, buffer.count, buffer.mark};
	buffer.mark = mark;
}

/* TOAST leaves alone a row that fits a page. It still pays to compress, but only with lz4. */
static void
compress(EventRow row, Column column, TupleDesc columns)
{
	Pointer plain = DatumGetPointer(row.values[column]);

	if (row.nulls[column] || VARATT_IS_EXTENDED(plain) || VARSIZE(plain) < TOAST_TUPLE_THRESHOLD ||
		VARSIZE(plain) > MaxHeapTupleSize ||
		TupleDescAttr(columns, column)->attcompression != TOAST_LZ4_COMPRESSION)
		return;
	Datum compressed = toast_compress_datum(row.values[column], TOAST_LZ4_COMPRESSION);
	if (DatumGetPointer(compressed) != nullptr)
		row.values[column] = compressed;
}

static HeapTuple
form_tuple(EventRow row)
{
	TupleDesc columns = catalog_get()->columns;

	compress(row, COLUMN_HEADERS, columns);
	compress(row, COLUMN_VALUE, columns);
	return heap_form_tuple(columns, row.values, row.nulls);
}

void
buffer_append(EventRow row)
{
	HeapTuple tuple = form_tuple(row);
	int size = FRAME_SIZE(tuple->t_len);

	if (buffer.tail.data == nullptr)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		initStringInfo(&buffer.tail);
		MemoryContextSwitchTo(caller);
	}
	if (buffer.tail.len > 0 && buffer.tail.len + size >= MEMORY_LIMIT)
		spill();
	mark_subtransaction();
	enlargeStringInfo(&buffer.tail, size);

	char *frame = buffer.tail.data + buffer.tail.len;
	memset(frame + size - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	*(uint64 *) frame = tuple->t_len;
	memcpy(frame + FRAME_HEADER, tuple->t_data, tuple->t_len);
	buffer.tail.len += size;
	buffer.count++;
	heap_freetuple(tuple);
}

static void
cut(const Mark *mark)
{
	buffer.count = mark->count;
	buffer.spilled = Min(buffer.spilled, mark->length);
	buffer.tail.len = (int) (mark->length - buffer.spilled);
}

void
buffer_end_subtransaction(bool committed)
{
	Mark *mark = buffer.mark;

	if (mark == nullptr || mark->level != GetCurrentTransactionNestLevel())
		return;
	if (committed)
	{
		/* The parent inherits the events, and with them the mark unless it has an earlier one. */
		mark->level--;
		if (mark->level > 1 && (mark->outer == nullptr || mark->outer->level < mark->level))
			return;
	}
	else
		cut(mark);
	buffer.mark = mark->outer;
	pfree(mark);
}

/* Visits the whole frames among these bytes, and returns their length. */
static int
visit_frames(char *data, int length, BufferVisitor visit, void *argument)
{
	HeapTupleData tuples[LOG_WRITER_BATCH];
	int count = 0;
	int offset = 0;

	while (offset < length && offset + FRAME_SIZE(*(uint64 *) (data + offset)) <= length)
	{
		HeapTuple tuple = &tuples[count++];

		*tuple = (HeapTupleData){.t_len = *(uint64 *) (data + offset),
								 .t_data = (HeapTupleHeader) (data + offset + FRAME_HEADER)};
		offset += FRAME_SIZE(tuple->t_len);
		if (count == LOG_WRITER_BATCH)
		{
			CHECK_FOR_INTERRUPTS();
			visit(tuples, count, argument);
			count = 0;
		}
	}
	if (count > 0)
		visit(tuples, count, argument);
	return offset;
}

static void
visit_file(BufferVisitor visit, void *argument)
{
	int capacity = READ_SIZE;
	char *data = palloc(capacity);

	for (int64 offset = 0; offset < buffer.spilled;)
	{
		int length = (int) Min(capacity, buffer.spilled - offset);

		CHECK_FOR_INTERRUPTS();
		if (FileRead(buffer.file, data, length, offset, WAIT_EVENT_BUFFILE_READ) != length)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read events from a temporary file: %m"));
		int visited = visit_frames(data, length, visit, argument);
		if (visited == 0)
		{
			capacity = FRAME_SIZE(*(uint64 *) data);
			data = repalloc(data, capacity);
		}
		offset += visited;
	}
	pfree(data);
}

/* In the order of emitting. The visitor must not emit. */
void
buffer_visit(BufferVisitor visit, void *argument)
{
	if (buffer.spilled > 0)
		visit_file(visit, argument);
	visit_frames(buffer.tail.data, buffer.tail.len, visit, argument);
}

/* Needed before a commit; an abort closes the file by itself. */
void
buffer_close_file(void)
{
	File file = buffer.file;

	buffer.file = 0;
	if (file > 0)
		FileClose(file);
}

void
buffer_forget(void)
{
	memset(&buffer, 0, sizeof(buffer));
}
