/* Walks a schema and a payload together. A misfit is returned, not raised, since a union tries its next
 * branch. */
/* NOLINTBEGIN(misc-no-recursion): types nest, to a bounded depth */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "format/avro_scalar.h"

/* Unions of similar records, or defaults within defaults, can take exponential time. */
constexpr int BASE_STEPS = 1000000;
constexpr int STEPS_PER_VALUE = 1000;
constexpr int LONGEST_SHOWN_KEY = 100;
constexpr int SHOWN_BRANCHES = 10;

/* One level of a path, from the outside in. */
typedef struct Step
{
	Bytes key; /* none for an array's element */
	int index;
	const struct Step *inner;
} Step;

/* Never holds the value, which may be private and would reach the server log. */
typedef struct Misfit
{
	int code;
	const char *problem;
	const AvroType *type; /* NULL for a field that the schema lacks */
	AvroInputKind found;
	const Step *path;
	int rank; /* higher if more of the value fitted */
} Misfit;

typedef struct Encoder
{
	StringInfoData out;
	int64 steps_left;
	int depth;
	bool in_default;
	Misfit misfit;
} Encoder;

static bool encode(Encoder *encoder, const AvroType *type, const AvroInput *input);

static bool
fail(Encoder *encoder, int code, const char *problem, const AvroType *type)
{
	encoder->misfit = (Misfit){code, problem, type, .rank = problem != avro_wrong_kind};
	return false;
}

static bool
fail_value(Encoder *encoder, const char *problem, const AvroType *type, const AvroInput *input)
{
	int code = input->kind == INPUT_NULL	? ERRCODE_NULL_VALUE_NOT_ALLOWED
			   : problem == avro_wrong_kind ? ERRCODE_DATATYPE_MISMATCH
											: ERRCODE_INVALID_PARAMETER_VALUE;

	fail(encoder, code, problem, type);
	encoder->misfit.found = input->kind;
	return false;
}

static bool
fail_inside(Encoder *encoder, Bytes key, int index)
{
	Step *step = palloc(sizeof(Step));

	*step = (Step){key, index, encoder->misfit.path};
	encoder->misfit.path = step;
	encoder->misfit.rank += 2;
	return false;
}

static bool
fail_field(Encoder *encoder, int code, const char *problem, const AvroType *type, Bytes name)
{
	fail(encoder, code, problem, type);
	fail_inside(encoder, name, 0);
	/* A record with other names is probably not the branch that was meant. */
	encoder->misfit.rank = 1;
	return false;
}

static bool
encode_missing(Encoder *encoder, const AvroMember *field)
{
	static const AvroInput null = {INPUT_NULL};
	bool was_in_default = encoder->in_default;

	encoder->in_default = true;
	bool fits = encode(encoder, field->type, field->default_value ? field->default_value : &null);
	encoder->in_default = was_in_default;
	return fits || fail_field(encoder, ERRCODE_NULL_VALUE_NOT_ALLOWED,
							  "is missing, and its default does not fit its type", field->type, field->name);
}

/* Before any value is written, so that a union quickly drops a record with other fields. */
static bool
match_fields(Encoder *encoder, const AvroType *type, const AvroInput *input, const AvroInput **values)
{
	for (int i = 0; i < input->count; i++)
	{
		const AvroInput *value = &input->members[i];
		const AvroMember *field = avro_type_member(type, value->key);

		if (field == nullptr)
			return fail_field(encoder, ERRCODE_UNDEFINED_COLUMN, "is not a field of the schema", nullptr,
							  value->key);
		if (values[field->index] != nullptr)
			return fail_field(encoder, ERRCODE_DUPLICATE_COLUMN, "is given twice", field->type, value->key);
		values[field->index] = value;
	}
	for (int i = 0; input->count < type->count && i < type->count; i++)
	{
		const AvroMember *field = &type->members[i];

		if (values[i] == nullptr && field->default_value == nullptr && !field->type->nullable)
			return fail_field(encoder, ERRCODE_NULL_VALUE_NOT_ALLOWED, "is missing and has no default",
							  field->type, field->name);
	}
	return true;
}

static bool
encode_record(Encoder *encoder, const AvroType *type, const AvroInput *input)
{
	const AvroInput **values = palloc0(sizeof(AvroInput *) * type->count);
	bool fits = match_fields(encoder, type, input, values);

	for (int i = 0; fits && i < type->count; i++)
	{
		const AvroMember *field = &type->members[i];

		if (values[i] == nullptr)
			fits = encode_missing(encoder, field);
		else
			fits = encode(encoder, field->type, values[i]) || fail_inside(encoder, field->name, 0);
	}
	pfree(values);
	return fits;
}

static bool
encode_array_or_map(Encoder *encoder, const AvroType *type, const AvroInput *input)
{
	if (input->count > 0)
		avro_write_long(&encoder->out, input->count);
	for (int i = 0; i < input->count; i++)
	{
		const AvroInput *member = &input->members[i];

		if (type->kind == AVRO_MAP)
			avro_write_bytes(&encoder->out, member->key);
		if (!encode(encoder, type->item, member))
			return fail_inside(encoder, member->key, i);
	}
	avro_write_long(&encoder->out, 0);
	return true;
}

static void
refuse_depth(void)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("payload with its Avro defaults is nested more than %d levels deep", AVRO_MAX_DEPTH));
}

static bool
encode_container(Encoder *encoder, const AvroType *type, const AvroInput *input)
{
	if (input->kind != (type->kind == AVRO_ARRAY ? INPUT_ARRAY : INPUT_OBJECT))
		return fail_value(encoder, avro_wrong_kind, type, input);
	if (++encoder->depth > AVRO_MAX_DEPTH)
		refuse_depth();
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	bool fits = type->kind == AVRO_RECORD ? encode_record(encoder, type, input)
										  : encode_array_or_map(encoder, type, input);
	encoder->depth--;
	return fits;
}

/* If no branch fits, reports the one that came closest. A default belongs to the first branch that fits. */
static bool
encode_union(Encoder *encoder, const AvroType *type, const AvroInput *input)
{
	const AvroMember *branches = encoder->in_default ? type->members : type->sorted;
	int start = encoder->out.len;
	Misfit closest = {};

	for (int i = 0; i < type->count; i++)
	{
		if (branches[i].type->nullable != (input->kind == INPUT_NULL))
			continue;
		avro_write_long(&encoder->out, branches[i].index);
		if (encode(encoder, branches[i].type, input))
			return true;
		encoder->out.len = start;
		if (encoder->misfit.rank > closest.rank)
			closest = encoder->misfit;
	}
	encoder->misfit = closest;
	return closest.rank == 0 ? fail_value(encoder, avro_wrong_kind, type, input) : false;
}

static void
check_limits(Encoder *encoder)
{
	if (--encoder->steps_left < 0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("payload takes too many steps to fit to the Avro schema"),
				errhint("Give the records of a union different field names, or use smaller defaults."));
	if (encoder->out.len > AVRO_MAX_VALUE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("payload takes more than %d bytes as Avro", AVRO_MAX_VALUE_BYTES));
}

static bool
encode(Encoder *encoder, const AvroType *type, const AvroInput *input)
{
	check_limits(encoder);
	if (type->kind == AVRO_UNION)
		return encode_union(encoder, type, input);
	if (type->kind == AVRO_RECORD || type->kind == AVRO_ARRAY || type->kind == AVRO_MAP)
		return encode_container(encoder, type, input);
	const char *problem = encoder->in_default ? avro_write_default(&encoder->out, type, input)
											  : avro_write_scalar(&encoder->out, type, input);
	return problem == nullptr || fail_value(encoder, problem, type, input);
}

static char *
path_text(const Step *step)
{
	StringInfo text = makeStringInfo();

	appendStringInfoChar(text, '$');
	for (; step != nullptr; step = step->inner)
		if (step->key.data == nullptr)
			appendStringInfo(text, "[%d]", step->index);
		else
			appendStringInfo(
				text, ".%.*s",
				pg_encoding_mbcliplen(PG_UTF8, step->key.data, step->key.length, LONGEST_SHOWN_KEY),
				step->key.data);
	return pg_any_to_server(text->data, text->len, PG_UTF8);
}

static const char *
type_text(const AvroType *type)
{
	if (type->logical == LOGICAL_DECIMAL)
		return psprintf("decimal(%d,%d)", type->precision, type->scale);
	if (type->logical != LOGICAL_NONE)
		return type->logical_name;
	if (type->kind == AVRO_FIXED)
		return psprintf("%s of %d bytes", type->name, type->size);
	if (type->kind != AVRO_UNION)
		return type->name;
	StringInfo text = makeStringInfo();
	for (int i = 0; i < Min(type->count, SHOWN_BRANCHES); i++)
		appendStringInfo(text, "%s%s", i > 0 ? ", " : "", type_text(type->members[i].type));
	return psprintf("[%s%s]", text->data, type->count > SHOWN_BRANCHES ? ", ..." : "");
}

static void
report(const Misfit *misfit)
{
	static const char *const kinds[] = {"is null",	"is a boolean", "is a number", "is a string",
										"is bytea", "is an array",	"is an object"};
	static_assert(lengthof(kinds) == INPUT_OBJECT + 1);

	ereport(ERROR, errcode(misfit->code),
			errmsg("payload does not fit the Avro schema: %s %s", path_text(misfit->path),
				   misfit->problem == avro_wrong_kind ? kinds[misfit->found] : misfit->problem),
			misfit->type ? errdetail("Its type in the schema is %s.", type_text(misfit->type)) : 0);
}

static int64
count_values(const AvroInput *input)
{
	int64 count = 1;

	for (int i = 0; input->kind >= INPUT_ARRAY && i < input->count; i++)
		count += count_values(&input->members[i]);
	return count;
}

static bytea *
encode_input(const AvroSchema *schema, const AvroInput *input)
{
	Encoder encoder = {.steps_left = BASE_STEPS + STEPS_PER_VALUE * count_values(input)};

	initStringInfo(&encoder.out);
	encoder.out.len = VARHDRSZ;
	if (!encode(&encoder, schema, input))
		report(&encoder.misfit);
	SET_VARSIZE(encoder.out.data, encoder.out.len);
	return (bytea *) encoder.out.data;
}

bytea *
avro_encode(const AvroSchema *schema, Jsonb *payload)
{
	return encode_input(schema, avro_input_of_datum(PointerGetDatum(payload), JSONBOID));
}

/* Drivers send JSON as text, so text is JSON unless the whole schema is a string. */
bytea *
avro_encode_datum(const AvroSchema *schema, Datum payload, Oid type)
{
	if (type >= FirstNormalObjectId)
		type = getBaseType(type);
	if ((type == TEXTOID || type == VARCHAROID || type == BPCHAROID) && schema->kind != AVRO_STRING)
		type = JSONOID;
	return encode_input(schema, avro_input_of_datum(payload, type));
}
/* NOLINTEND(misc-no-recursion) */
