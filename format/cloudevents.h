/* The Kafka binding of CloudEvents 1.0. */
#ifndef OUTBOX_CLOUDEVENTS_H
#define OUTBOX_CLOUDEVENTS_H

#include "format/record.h"

constexpr int CLOUDEVENTS_HEADERS = 10;

extern void cloudevents_add_headers(const Event *event, Bytes id, Record *record);
extern void cloudevents_structure(const Event *event, Record *record);

#endif
