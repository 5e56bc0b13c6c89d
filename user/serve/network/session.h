/* The one capture that may be under way, as the two services see it. */
#pragma once

#include <sys/utsname.h>

#include "rpc/server.h"
#include "serve/messages.h"

#define SESSION_ID_SIZE 256
#define REMEMBERED_STOPS 16

struct session;
/* Takes over `file`, which is -1 unless the news is a product. */
typedef void news_taker(struct session *session, const struct news *news, int file);

struct session {
	int channel;
	struct rpc_server *server;
	bool is_leaving;
	char host[sizeof(((struct utsname *)0)->nodename)], boot_id[64];
	uint32_t serial, finished_serial;

	/* Of the last capture. `take` is NULL unless it is under way. */
	news_taker *take;
	struct rpc_call *call; /* which waits for it; may be NULL */
	enum product product;
	char id[SESSION_ID_SIZE], caller[ORDER_TEXT_SIZE];
	bool has_start, is_stopped;

	/* TensorFlow's service. */
	bool explains;   /* a failure is to be sent as a trace */
	bool is_rolling; /* continuous profiling has begun */
	bool awaits_snapshot;
	struct error ending; /* why the last continuous profiling ended by itself */
	struct early_stop {
		char id[SESSION_ID_SIZE];
		uint64_t until;
	} early_stops[REMEMBERED_STOPS];
	size_t early_stop_count;
};

/* Refuses while earlier products still take up the disk. */
enum rpc_status session_check_room(const struct session *session, struct error *error);
/* Sends the order, with the caller's name. Unless it returns RPC_OK, nothing has changed. */
enum rpc_status session_open(struct session *session, struct rpc_call *call, const char *id,
			     const struct order *order, news_taker *take, struct error *error);
/* Only the first of each counts. */
void session_start_at(struct session *session, uint64_t time);
void session_stop_early(struct session *session);
void session_ask_for_snapshot(struct session *session);
/* Ends what is left of the recording. It leaves the call alone. */
void session_close(struct session *session);
/* Finishes the call, if one waits, and closes. */
void session_finish(struct session *session, enum rpc_status status, const char *text);

/* Copies a caller's text into an order's field of `size` bytes. Its failure is a usage error. */
int order_set_text(char *field, size_t size, const char *what, const char *text,
		   struct error *error);
#define ORDER_SET(field, what, text, error) order_set_text(field, sizeof(field), what, text, error)
int order_add_pid(struct order *order, int64_t pid, struct error *error);
