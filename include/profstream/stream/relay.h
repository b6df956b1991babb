// A relay runs a sink in a thread of its own, as a pipe would run it in a process of its own.
#ifndef PROFSTREAM_STREAM_RELAY_H
#define PROFSTREAM_STREAM_RELAY_H

#include "profstream/stream/sink.h"

struct ps_relay;

// `next` must ignore words. Its samples have no `extra` and no cached text. Nothing else may touch what it
// feeds until ps_relay_finish.
struct ps_relay *ps_relay_create(struct ps_sink next, struct ps_error *error);

// If `next` fails, this sink fails some samples later, so the error's line number is a little late. A failure
// near the end is reported by ps_relay_finish.
struct ps_sink ps_relay_sink(struct ps_relay *relay);

// Waits until all is delivered, and releases the relay.
bool ps_relay_finish(struct ps_relay *relay, struct ps_error *error);

#endif
