/* Writes outbox.versions. */
#ifndef OUTBOX_VERSIONS_H
#define OUTBOX_VERSIONS_H

/* Takes two texts. False unless the version is higher than the one stored. */
[[nodiscard]] extern bool versions_advance(Datum aggregate, Datum handler, int64 version);

#endif
