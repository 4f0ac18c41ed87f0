/* The outbox.* settings. docs/settings.md describes each. */
#ifndef OUTBOX_SETTINGS_H
#define OUTBOX_SETTINGS_H

constexpr int LARGEST_EVENT_SIZE = 64 * 1024 * 1024;

/* The server stores a setting of this kind through a pointer to int. */
typedef enum Delivery : int
{
	DELIVERY_AT_LEAST_ONCE,
	DELIVERY_EXACTLY_ONCE
} Delivery;

typedef struct Settings
{
	char *bootstrap_servers;
	char *kafka_config_file;
	char *schema_registry_url;
	Delivery delivery;
	int max_attempts;
	int retry_backoff;	   /* milliseconds */
	int retry_backoff_max; /* milliseconds */
	int max_event_size;	   /* bytes */
	int retention;		   /* seconds */
	int inbox_retention;   /* seconds */
	int max_consumers;	   /* 0 for a third of the free worker slots */
	int max_relays;		   /* 0 for half of the free worker slots */
} Settings;

extern Settings settings;

extern void settings_define(void);
extern void settings_define_internal(const char *name, const char *meaning, char **value,
									 const char *initial);

#endif
