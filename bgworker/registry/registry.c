#include "compat.h"

#include <stdatomic.h>

#include "utils/json.h"
#include "utils/memutils.h"

#include "bgworker/process/wakeup.h"
#include "bgworker/registry/registry.h"
#include "bgworker/registry/registry_connection.h"
#include "format/avro.h"
#include "format/json_text.h"

/* Room for the largest schema, with its escapes. */
constexpr int LARGEST_ANSWER = 4 * AVRO_MAX_SCHEMA_BYTES;
#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"

constexpr int HTTP_OK = 200;
constexpr int HTTP_BAD_REQUEST = 400;
constexpr int HTTP_UNAUTHORIZED = 401;
constexpr int HTTP_FORBIDDEN = 403;
constexpr int HTTP_NOT_FOUND = 404;
constexpr int HTTP_CONFLICT = 409;
constexpr int HTTP_TOO_LARGE = 413;
constexpr int HTTP_UNPROCESSABLE = 422;
constexpr int SCHEMA_NOT_FOUND = 40403;

/* The thread owns it until done is set. It lives in a memory context of its own. */
typedef struct RegistryCall
{
	CURL *curl;
	struct curl_slist *headers;
	char *url;
	char *register_url; /* tried if the first is not found; NULL when fetching a schema */
	const char *wrong_setting;
	atomic_bool done;

	CURLcode error;
	char error_text[CURL_ERROR_SIZE];
	long status;
	int answer_length;
	char answer[LARGEST_ANSWER];
} RegistryCall;

static unsigned int url_turn;

static size_t
receive(char *data, size_t one, size_t length, void *argument)
{
	RegistryCall *call = argument;

	if (length > sizeof(call->answer) - call->answer_length)
		return 0;
	memcpy(call->answer + call->answer_length, data, length);
	call->answer_length += (int) length;
	return length;
}

static void
perform(RegistryCall *call, const char *url)
{
	call->answer_length = 0;
	call->error = curl_easy_setopt(call->curl, CURLOPT_URL, url);
	if (call->error == CURLE_OK)
		call->error = curl_easy_perform(call->curl);
	curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &call->status);
}

/* Cleaning up can wait for a name lookup, so the thread does that too. */
static void
end(RegistryCall *call)
{
	curl_easy_cleanup(call->curl);
	curl_slist_free_all(call->headers);
	atomic_store(&call->done, true);
	wakeup_from_thread();
}

/* Looking up first lets a login that may only read use schemas that others registered. */
static void *
run(void *argument)
{
	RegistryCall *call = argument;

	perform(call, call->url);
	if (call->error == CURLE_OK && call->status == HTTP_NOT_FOUND && call->register_url != nullptr)
		perform(call, call->register_url);
	end(call);
	return nullptr;
}

static CURL *
new_handle(void)
{
	static bool initialized;

	initialized = initialized || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
	return initialized ? curl_easy_init() : nullptr;
}

/* Switches to the call's memory context. */
static RegistryCall *
new_call(const char *setting)
{
	MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, "outbox registry call", ALLOCSET_SMALL_SIZES));
	RegistryCall *call = palloc(sizeof(RegistryCall));
	/* The answer's pages stay untouched until they are needed. */
	memset(call, 0, offsetof(RegistryCall, answer));
	call->wrong_setting = registry_connection_url(setting, url_turn, &call->url);
	if (call->wrong_setting != nullptr)
		return call;
	call->curl = new_handle();
	call->wrong_setting =
		call->curl ? registry_connection_configure(call->curl, call->url) : "libcurl did not start";
	return call;
}

static void
launch(RegistryRequest *request, RegistryCall *call)
{
	request->call = call;
	if (call->wrong_setting == nullptr)
	{
		call->headers = curl_slist_append(call->headers, "Accept: " MEDIA_TYPE ", application/json");
		curl_easy_setopt(call->curl, CURLOPT_HTTPHEADER, call->headers);
		curl_easy_setopt(call->curl, CURLOPT_ERRORBUFFER, call->error_text);
		curl_easy_setopt(call->curl, CURLOPT_WRITEFUNCTION, receive);
		curl_easy_setopt(call->curl, CURLOPT_WRITEDATA, call);
		if (wakeup_start_thread(run, call))
			return;
		call->wrong_setting = "could not start a thread";
	}
	end(call);
}

static void
set_body(RegistryCall *call, Bytes schema)
{
	schema = json_text_without_mark(schema);
	StringInfoData body;
	initStringInfo(&body);
	appendStringInfoString(&body, "{\"schema\":");
	escape_json(&body, pnstrdup(schema.data, schema.length));
	appendStringInfoChar(&body, '}');
	curl_easy_setopt(call->curl, CURLOPT_POSTFIELDS, body.data);
	call->headers = curl_slist_append(curl_slist_append(nullptr, "Content-Type: " MEDIA_TYPE), "Expect:");
}

void
registry_start_id(RegistryRequest *request, const char *url, const char *subject, Bytes schema)
{
	MemoryContext caller = CurrentMemoryContext;
	RegistryCall *call = new_call(url);
	char *escaped = call->wrong_setting ? nullptr : curl_easy_escape(call->curl, subject, 0);

	if (escaped != nullptr)
	{
		call->url = psprintf("%s/subjects/%s", call->url, escaped);
		call->register_url = psprintf("%s/versions", call->url);
		curl_free(escaped);
		set_body(call, schema);
	}
	else if (call->wrong_setting == nullptr)
		call->wrong_setting = "out of memory";
	MemoryContextSwitchTo(caller);
	launch(request, call);
}

void
registry_start_schema(RegistryRequest *request, const char *url, int32 id)
{
	MemoryContext caller = CurrentMemoryContext;
	RegistryCall *call = new_call(url);

	request->id = id;
	if (call->wrong_setting == nullptr)
		call->url = psprintf("%s/schemas/ids/%d", call->url, id);
	MemoryContextSwitchTo(caller);
	launch(request, call);
}

/* NULL unless the answer is JSON. Parsing only allocates memory, so no subtransaction is needed. */
static const JsonbValue *
parse_answer(const RegistryCall *call)
{
	MemoryContext caller = CurrentMemoryContext;
	const JsonbValue *volatile answer = nullptr;

	PG_TRY();
	{
		answer = json_text_parse((Bytes){call->answer, call->answer_length}, AVRO_MAX_DEPTH);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION &&
			ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	return answer;
}

static Bytes
string_member(const JsonbValue *answer, const char *name)
{
	const JsonbValue *member = json_text_member(answer, name);

	return member != nullptr && member->type == jbvString ? json_text_string(member) : NO_BYTES;
}

static void
fail(RegistryRequest *request, RegistryOutcome outcome, const char *cause)
{
	request->outcome = outcome;
	snprintf(request->problem, sizeof(request->problem), "schema registry: %s", cause);
	for (char *at = request->problem; *at != '\0'; at++)
		if (*at < ' ' || *at > '~')
			*at = isspace((unsigned char) *at) && !IS_HIGHBIT_SET(*at) ? ' ' : '?';
}

static void
read_success(RegistryRequest *request, const RegistryCall *call, const JsonbValue *answer)
{
	Bytes type = string_member(answer, "schemaType");
	bool complete;

	if (call->register_url != nullptr)
	{
		request->id = json_text_natural(json_text_member(answer, "id"));
		complete = request->id >= 0;
	}
	else
	{
		request->schema = string_member(answer, "schema");
		complete = request->schema.data != nullptr;
	}
	if (!complete)
		fail(request, REGISTRY_UNAVAILABLE, "the answer is not a registry's; check the URL");
	else if (type.data != nullptr && strcmp(type.data, "AVRO") != 0)
		fail(request, REGISTRY_REFUSED, psprintf("schema %d is %.20s, not Avro", request->id, type.data));
}

/* A proxy or a wrong path also gives 404, but without the registry's code. */
static bool
is_refusal(const RegistryCall *call, const JsonbValue *answer)
{
	int32 code = json_text_natural(json_text_member(answer, "error_code"));

	if (call->status == HTTP_NOT_FOUND)
		return call->register_url == nullptr && code == SCHEMA_NOT_FOUND;
	if (call->status == HTTP_BAD_REQUEST)
		return code >= 0;
	return call->status == HTTP_CONFLICT || call->status == HTTP_TOO_LARGE ||
		   call->status == HTTP_UNPROCESSABLE;
}

/* Only a refusal's text is passed on, since other answers may repeat the request and its login. */
static void
read_failure(RegistryRequest *request, const RegistryCall *call, const JsonbValue *answer)
{
	Bytes reason = string_member(answer, "message");
	const char *cause = "check its URL; redirects are not followed";

	if (is_refusal(call, answer))
		cause = reason.data ? reason.data : "refused without a reason";
	else if (call->status == HTTP_UNAUTHORIZED)
		cause = "the login failed; check basic.auth.user.info in outbox.kafka_config_file";
	else if (call->status == HTTP_FORBIDDEN)
		cause = "the login lacks the right to read or register this schema";
	else if (call->status > HTTP_NOT_FOUND)
		cause = "it cannot answer now";
	fail(request, is_refusal(call, answer) ? REGISTRY_REFUSED : REGISTRY_UNAVAILABLE,
		 psprintf("HTTP %ld: %s", call->status, cause));
}

static void
read_outcome(RegistryRequest *request, const RegistryCall *call)
{
	request->outcome = REGISTRY_OK;
	request->schema = NO_BYTES;
	request->problem[0] = '\0';
	if (call->wrong_setting != nullptr)
		fail(request, REGISTRY_UNAVAILABLE, call->wrong_setting);
	else if (call->error == CURLE_WRITE_ERROR)
		fail(request, call->status == HTTP_OK ? REGISTRY_REFUSED : REGISTRY_UNAVAILABLE,
			 psprintf("the answer has more than %d bytes", LARGEST_ANSWER));
	else if (call->error != CURLE_OK)
		fail(request, REGISTRY_UNAVAILABLE,
			 call->error_text[0] ? call->error_text : curl_easy_strerror(call->error));
	else if (call->status == HTTP_OK)
		read_success(request, call, parse_answer(call));
	else
		read_failure(request, call, parse_answer(call));
}

bool
registry_finish(RegistryRequest *request)
{
	RegistryCall *call = request->call;

	if (call == nullptr || !atomic_load(&call->done))
		return false;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(call));
	read_outcome(request, call);
	MemoryContextSwitchTo(caller);
	if (request->schema.data != nullptr)
		request->schema.data =
			memcpy(palloc(request->schema.length + 1), request->schema.data, request->schema.length + 1);
	url_turn += request->outcome == REGISTRY_UNAVAILABLE;
	request->call = nullptr;
	MemoryContextDelete(GetMemoryChunkContext(call));
	return true;
}
