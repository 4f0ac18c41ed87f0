/* Compiles a schema's text. */
/* NOLINTBEGIN(misc-no-recursion): types nest, to a bounded depth */
#include "compat.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "format/avro_decimal.h"
#include "format/avro_type.h"
#include "format/json_text.h"

#define MAX_NAME_LENGTH 511
constexpr int MAX_TYPES = 20000;
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"
constexpr int ANY_SIZE = -1;

typedef struct Definition
{
	char name[MAX_NAME_LENGTH + 1];
	AvroType *type;
} Definition;

typedef struct Parser
{
	MemoryContext result;
	HTAB *definitions;
	int type_count;
	const char *record; /* being read, for messages */
	const char *field;
} Parser;

const char *const avro_duration_parts[3] = {"months", "days", "milliseconds"};

static const char *const kind_names[] = {"null",   "boolean", "int",  "long",  "float", "double", "bytes",
										 "string", "record",  "enum", "fixed", "array", "map",	  "union"};
static_assert(lengthof(kind_names) == AVRO_UNION + 1);

static const struct
{
	const char *name;
	AvroKind kind;
	AvroLogical logical;
	int scale;
	int size;
} logical_types[] = {
	{"decimal", AVRO_BYTES, LOGICAL_DECIMAL},
	{"decimal", AVRO_FIXED, LOGICAL_DECIMAL, .size = ANY_SIZE},
	{"big-decimal", AVRO_BYTES, LOGICAL_BIG_DECIMAL},
	{"uuid", AVRO_STRING, LOGICAL_UUID},
	{"uuid", AVRO_FIXED, LOGICAL_UUID, .size = 16},
	{"duration", AVRO_FIXED, LOGICAL_DURATION, .size = AVRO_DURATION_SIZE},
	{"date", AVRO_INT, LOGICAL_DATE},
	{"time-millis", AVRO_INT, LOGICAL_TIME, 3},
	{"time-micros", AVRO_LONG, LOGICAL_TIME, 6},
	{"timestamp-millis", AVRO_LONG, LOGICAL_TIMESTAMP, 3},
	{"timestamp-micros", AVRO_LONG, LOGICAL_TIMESTAMP, 6},
	{"timestamp-nanos", AVRO_LONG, LOGICAL_TIMESTAMP, 9},
	{"local-timestamp-millis", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 3},
	{"local-timestamp-micros", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 6},
	{"local-timestamp-nanos", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 9},
};

static AvroType *parse_type(Parser *parser, const JsonbValue *json, const char *space);

[[noreturn]] static void
refuse(const Parser *parser, const char *problem)
{
	const char *place = "";

	if (parser->record != nullptr)
		place = parser->field ? psprintf(" at field \"%s\" of \"%s\"", parser->field, parser->record)
							  : psprintf(" at \"%s\"", parser->record);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid Avro schema%s: %s", place, problem));
}

static char *
string_of(const JsonbValue *json)
{
	if (json == nullptr || json->type != jbvString)
		return nullptr;
	return pnstrdup(json->val.string.val, json->val.string.len);
}

static const JsonbValue *
require(const Parser *parser, const JsonbValue *object, const char *name)
{
	const JsonbValue *member = json_text_member(object, name);

	if (member == nullptr)
		refuse(parser, psprintf("\"%s\" is missing", name));
	return member;
}

static bool
is_array(const JsonbValue *json)
{
	return json->type == jbvBinary && JsonContainerIsArray(json->val.binary.data);
}

static const JsonbValue *
element(const JsonbValue *array, int index)
{
	return getIthJsonbValueFromContainer(array->val.binary.data, index);
}

/* Registries hold namespaces with hyphens, which older Java versions let through. */
static char *
parse_name(const Parser *parser, const JsonbValue *json, bool dotted)
{
	char *name = string_of(json);

	if (name == nullptr)
		refuse(parser, "a name must be a string");
	if (strchr(name, '\1') != nullptr)
		refuse(parser, "a name may have only ASCII letters, digits and underscores");
	if (strspn(name, dotted ? LETTERS "." : LETTERS) == 0 ||
		name[strspn(name, dotted ? LETTERS DIGITS ".-" : LETTERS DIGITS)] != '\0')
		refuse(parser,
			   psprintf("the name \"%.100s\" must start with a letter or an underscore, and go on with "
						"those or digits",
						name));
	return name;
}

static const char *
full_name(const Parser *parser, const char *name, const char *space)
{
	if (strchr(name, '.') == nullptr && space[0] != '\0')
		name = psprintf("%s.%s", space, name);
	if (strlen(name) > MAX_NAME_LENGTH)
		refuse(parser, "a full name is longer than " CppAsString2(MAX_NAME_LENGTH) " characters");
	return name[0] == '.' ? name + 1 : name;
}

static int
find_kind(const char *name, AvroKind last)
{
	for (int kind = 0; kind <= (int) last; kind++)
		if (strcmp(name, kind_names[kind]) == 0)
			return kind;
	return -1;
}

static AvroType *
new_type(Parser *parser, AvroKind kind)
{
	AvroType *type = MemoryContextAllocZero(parser->result, sizeof(AvroType));

	if (++parser->type_count > MAX_TYPES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("Avro schema has more than %d types", MAX_TYPES));
	type->kind = kind;
	type->name = kind_names[kind];
	type->nullable = kind == AVRO_NULL;
	return type;
}

/* Returns the namespace of what the type encloses. */
static const char *
define(Parser *parser, AvroType *type, const JsonbValue *json, const char *space)
{
	const char *name = parse_name(parser, require(parser, json, "name"), true);
	const JsonbValue *own_space = json_text_member(json, "namespace");

	if (own_space != nullptr && own_space->type == jbvString)
		space = own_space->val.string.len == 0 ? "" : parse_name(parser, own_space, true);
	type->name = MemoryContextStrdup(parser->result, full_name(parser, name, space));
	bool found;
	Definition *definition = hash_search(parser->definitions, type->name, HASH_ENTER, &found);
	if (found || find_kind(type->name, AVRO_STRING) >= 0)
		refuse(parser, psprintf("the type \"%s\" is defined twice", type->name));
	definition->type = type;
	parser->record = type->name;
	parser->field = nullptr;
	const char *dot = strrchr(type->name, '.');
	return dot ? pnstrdup(type->name, dot - type->name) : "";
}

static AvroType *
resolve(Parser *parser, const JsonbValue *json, const char *space)
{
	const char *name = parse_name(parser, json, true);
	int kind = find_kind(name, AVRO_STRING);

	if (kind >= 0)
		return new_type(parser, kind);
	Definition *definition =
		hash_search(parser->definitions, full_name(parser, name, space), HASH_FIND, nullptr);
	/* As in Java, a short name also finds a type that has no namespace. */
	if (definition == nullptr)
		definition = hash_search(parser->definitions, name, HASH_FIND, nullptr);
	if (definition == nullptr)
		refuse(parser, psprintf("the type \"%s\" is not defined", name));
	return definition->type;
}

static void
allocate_members(const Parser *parser, AvroType *type, const JsonbValue *array, const char *what)
{
	if (!is_array(array))
		refuse(parser, psprintf("\"%s\" must be an array", what));
	type->count = (int) JsonContainerSize(array->val.binary.data);
	type->members =
		MemoryContextAllocZero(parser->result, bytes_needed(type->count, 2 * sizeof(AvroMember), 0));
	type->sorted = type->members + type->count;
	for (int i = 0; i < type->count; i++)
		type->members[i].index = i;
}

static Bytes
member_name(const Parser *parser, const JsonbValue *json)
{
	return bytes_of_string(MemoryContextStrdup(parser->result, parse_name(parser, json, false)));
}

static inline int
compare_names(const void *left, const void *right)
{
	Bytes a = ((const AvroMember *) left)->name;
	Bytes b = ((const AvroMember *) right)->name;

	return a.length != b.length ? a.length - b.length : memcmp(a.data, b.data, a.length);
}

const AvroMember *
avro_type_member(const AvroType *type, Bytes name)
{
	AvroMember wanted = {name};

	return bsearch(&wanted, type->sorted, type->count, sizeof(AvroMember), compare_names);
}

static void
sort_members(const Parser *parser, AvroType *type, const char *what)
{
	memcpy(type->sorted, type->members, sizeof(AvroMember) * type->count);
	qsort(type->sorted, type->count, sizeof(AvroMember), compare_names);
	for (int i = 1; i < type->count; i++)
		if (compare_names(&type->sorted[i - 1], &type->sorted[i]) == 0)
			refuse(parser, psprintf("the %s \"%.100s\" appears twice", what, type->sorted[i].name.data));
}

/* A default is checked only where it is used, since registries hold schemas with wrong ones. */
static void
parse_field(Parser *parser, AvroMember *field, const JsonbValue *json, const char *space)
{
	const JsonbValue *default_value = json_text_member(json, "default");

	field->name = member_name(parser, require(parser, json, "name"));
	parser->field = field->name.data;
	field->type = parse_type(parser, require(parser, json, "type"), space);
	parser->field = nullptr;
	if (default_value != nullptr)
	{
		MemoryContext scratch = MemoryContextSwitchTo(parser->result);

		field->default_value = avro_input_of_default(default_value);
		MemoryContextSwitchTo(scratch);
	}
}

static void
parse_record(Parser *parser, AvroType *type, const JsonbValue *json, const char *space)
{
	const JsonbValue *fields = require(parser, json, "fields");

	allocate_members(parser, type, fields, "fields");
	for (int i = 0; i < type->count; i++)
		parse_field(parser, &type->members[i], element(fields, i), space);
	sort_members(parser, type, "field");
}

static void
parse_enum(const Parser *parser, AvroType *type, const JsonbValue *json)
{
	const JsonbValue *symbols = require(parser, json, "symbols");

	allocate_members(parser, type, symbols, "symbols");
	for (int i = 0; i < type->count; i++)
		type->members[i].name = member_name(parser, element(symbols, i));
	sort_members(parser, type, "symbol");
}

static void
parse_named(Parser *parser, AvroType *type, const JsonbValue *json, const char *space)
{
	const char *outer_record = parser->record;
	const char *outer_field = parser->field;

	space = define(parser, type, json, space);
	if (type->kind == AVRO_RECORD)
		parse_record(parser, type, json, space);
	else if (type->kind == AVRO_ENUM)
		parse_enum(parser, type, json);
	else
		type->size = json_text_natural(require(parser, json, "size"));
	if (type->size < 0 || type->size > AVRO_MAX_VALUE_BYTES)
		refuse(parser, psprintf("\"size\" must be a whole number from 0 to %d", AVRO_MAX_VALUE_BYTES));
	parser->record = outer_record;
	parser->field = outer_field;
}

/* Types that round come last, so that a number keeps its digits if any branch can hold them. */
static int
compare_branches(const void *left, const void *right)
{
	const AvroMember *a = left;
	const AvroMember *b = right;
	int rank_a = 2 * (a->type->kind == AVRO_FLOAT) + (a->type->kind == AVRO_DOUBLE);
	int rank_b = 2 * (b->type->kind == AVRO_FLOAT) + (b->type->kind == AVRO_DOUBLE);

	return rank_a != rank_b ? rank_a - rank_b : a->index - b->index;
}

static AvroType *
parse_union(Parser *parser, const JsonbValue *json, const char *space)
{
	AvroType *type = new_type(parser, AVRO_UNION);

	allocate_members(parser, type, json, "type");
	for (int i = 0; i < type->count; i++)
	{
		AvroType *branch = parse_type(parser, element(json, i), space);

		if (branch->kind == AVRO_UNION)
			refuse(parser, "a union cannot have a union as a branch");
		type->members[i].type = branch;
		type->members[i].name = bytes_of_string(branch->name);
		type->nullable |= branch->nullable;
	}
	sort_members(parser, type, "union branch");
	qsort(type->sorted, type->count, sizeof(AvroMember), compare_branches);
	return type;
}

static bool
parse_decimal(AvroType *type, const JsonbValue *json)
{
	const JsonbValue *scale = json_text_member(json, "scale");

	type->precision = Min(json_text_natural(json_text_member(json, "precision")), AVRO_MAX_DECIMAL_DIGITS);
	type->scale = scale ? json_text_natural(scale) : 0;
	return type->precision > 0 && type->scale >= 0 && type->scale <= type->precision;
}

/* The specification says to ignore a logical type that is unknown or invalid. */
static void
parse_logical(AvroType *type, const JsonbValue *json)
{
	const char *name = string_of(json_text_member(json, "logicalType"));

	for (size_t i = 0; name != nullptr && i < lengthof(logical_types); i++)
	{
		if (strcmp(name, logical_types[i].name) != 0 || type->kind != logical_types[i].kind ||
			(logical_types[i].size != ANY_SIZE && type->size != logical_types[i].size))
			continue;
		type->scale = logical_types[i].scale;
		if (logical_types[i].logical == LOGICAL_DECIMAL && !parse_decimal(type, json))
			return;
		type->logical = logical_types[i].logical;
		type->logical_name = logical_types[i].name;
	}
}

static AvroType *
parse_object(Parser *parser, const JsonbValue *json, const char *space)
{
	const JsonbValue *inner = require(parser, json, "type");
	const char *name = string_of(inner);

	if (name == nullptr)
		refuse(parser, "the \"type\" of a type must be a name");
	int kind = strcmp(name, "error") == 0 ? AVRO_RECORD : find_kind(name, AVRO_MAP);
	if (kind < 0)
		return resolve(parser, inner, space);
	AvroType *type = new_type(parser, kind);
	if (kind == AVRO_ARRAY || kind == AVRO_MAP)
		type->item = parse_type(parser, require(parser, json, kind == AVRO_MAP ? "values" : "items"), space);
	else if (kind > AVRO_STRING)
		parse_named(parser, type, json, space);
	parse_logical(type, json);
	return type;
}

static AvroType *
parse_type(Parser *parser, const JsonbValue *json, const char *space)
{
	check_stack_depth();
	if (json->type == jbvString)
		return resolve(parser, json, space);
	if (json->type != jbvBinary)
		refuse(parser, "a type must be a name in quotes, an object or an array");
	return is_array(json) ? parse_union(parser, json, space) : parse_object(parser, json, space);
}

static void
name_the_schema(void *unused)
{
	errcontext("Avro schema");
}

AvroSchema *
avro_schema_parse(Bytes text, MemoryContext lifetime)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "outbox Avro parser", ALLOCSET_DEFAULT_SIZES);
	HASHCTL table = {.keysize = MAX_NAME_LENGTH + 1, .entrysize = sizeof(Definition), .hcxt = scratch};
	ErrorContextCallback context = {error_context_stack, name_the_schema};
	Parser parser = {};

	if (text.length > AVRO_MAX_SCHEMA_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("Avro schema has %d bytes, and the limit is %d", text.length, AVRO_MAX_SCHEMA_BYTES));
	MemoryContextSwitchTo(scratch);
	parser.result = AllocSetContextCreate(scratch, "outbox Avro schema", ALLOCSET_SMALL_SIZES);
	parser.definitions =
		hash_create("outbox Avro names", 16, &table, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	error_context_stack = &context;
	AvroSchema *schema = parse_type(&parser, json_text_parse(text, AVRO_MAX_DEPTH), "");
	error_context_stack = context.previous;

	MemoryContextSetParent(parser.result, lifetime);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return schema;
}
/* NOLINTEND(misc-no-recursion) */
