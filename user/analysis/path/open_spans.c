#include "analysis/path/open_spans.h"

#include <sys/param.h>

#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

/* Past this many events on a thread, its scopes are looked at only this many times. */
#define SCOPE_LOOKS 200000

enum role {
	ROLE_KNOWN = 1,
	ROLE_FETCH = 2,    /* as a name */
	ROLE_GPU_CALL = 4, /* as a category */
};

void span_names_init(struct span_names *names, struct timeline *timeline,
		     const struct account *account)
{
	*names = (struct span_names){
		timeline,
		account->by_steps,
		account->step_name,
		.cpu_op = timeline_intern(timeline, CAT_CPU_OP),
		.net = timeline_intern(timeline, CAT_NET),
		.io = timeline_intern(timeline, CAT_IO),
		.call = timeline_intern(timeline, KEY_CALL),
		.local = timeline_intern(timeline, KEY_LOCAL),
		.peer = timeline_intern(timeline, KEY_PEER),
		.protocol = timeline_intern(timeline, KEY_PROTOCOL),
		.holder = timeline_intern(timeline, KEY_HOLDER_TID),
		.step_num = timeline_intern(timeline, KEY_STEP_NUM),
	};
}

void span_names_free(struct span_names *names)
{
	vec_free(&names->roles);
}

static uint8_t learn_role(struct span_names *names, name_id name)
{
	const char *text = timeline_text(names->timeline, name);
	bool fetches =
		strstr(text, "enumerate(DataLoader)#") == text || strstr(text, "IteratorGetNext");
	bool calls_gpu = gpu_category_is_call(text) || strcmp(text, CAT_TRANSFER) == 0;

	while (name >= names->roles.count)
		vec_push(&names->roles, 0);
	return names->roles.items[name] =
		       ROLE_KNOWN | (fetches ? ROLE_FETCH : 0) | (calls_gpu ? ROLE_GPU_CALL : 0);
}

static inline bool has_role(struct span_names *names, name_id name, enum role role)
{
	uint8_t known = name < names->roles.count ? names->roles.items[name] : 0;

	return (known ?: learn_role(names, name)) & role;
}

static void take_wait(struct open_spans *spans, struct span_names *names, const struct event *span)
{
	uint64_t holder = 0;

	spans->wait = (struct socket_sleep){ span->name, .start = span->start,
					     .duration = span->duration };
	if (span->category == names->net) {
		spans->wait_kind = WAIT_ON_SOCKET;
		spans->wait.call = event_text_id(names->timeline, span, names->call);
		spans->wait.local = event_text_id(names->timeline, span, names->local);
		spans->wait.peer = event_text_id(names->timeline, span, names->peer);
		spans->wait.protocol = event_text_id(names->timeline, span, names->protocol);
	} else if (span->category == names->io) {
		spans->wait_kind = event_arg(span, names->call) ? WAIT_ON_FILE : WAIT_ON_PAGE;
	} else {
		spans->wait_kind = WAIT_ON_GIL;
		event_number(span, names->holder, &holder);
		spans->gil_holder = (uint32_t)holder;
	}
}

static void take_step(struct open_spans *spans, struct span_names *names, const struct event *span)
{
	uint64_t number = 0;

	if (span->start < spans->step.end &&
	    (span->name != names->preferred_step || spans->step.name == span->name))
		return;

	bool is_numbered = event_number(span, names->step_num, &number);

	spans->step = (struct open_step){ span->name,
					  is_numbered,
					  (int64_t)number,
					  span->start,
					  span->start + span->duration,
					  span->unfinished };
}

static inline void close_scopes(struct open_spans *spans, uint64_t time)
{
	while (spans->scopes.count && spans->scopes.items[spans->scopes.count - 1].end <= time)
		spans->scopes.count--;
}

/* Whether a stretch must not run over its start. */
static inline bool changes_blame(struct span_names *names, const struct event *event)
{
	return event->kind == EVENT_SPAN &&
	       (event->is_wait || (event->is_step && names->by_steps) ||
		has_role(names, event->name, ROLE_FETCH) ||
		has_role(names, event->category, ROLE_GPU_CALL));
}

/* A span that ends by `now` is passed over. */
static inline void take(struct open_spans *spans, struct span_names *names, uint64_t now)
{
	const struct event *span = spans->next;
	uint64_t end = span->start + span->duration;

	if (span->kind != EVENT_SPAN || end <= now) {
		/* Nothing to keep. */
	} else if (span->is_wait) {
		take_wait(spans, names, span);
	} else if (span->is_step && names->by_steps) {
		take_step(spans, names, span);
	} else if (has_role(names, span->category, ROLE_GPU_CALL)) {
		if (span->start >= spans->gpu_call.end)
			spans->gpu_call =
				(struct open_call){ span->name, span->category, span->start, end };
	} else {
		if (has_role(names, span->name, ROLE_FETCH))
			spans->fetch_end = MAX(spans->fetch_end, end);
		else if (span->category == names->cpu_op)
			spans->operator_end = MAX(spans->operator_end, end);
		close_scopes(spans, end);
		vec_push(&spans->scopes, (struct open_scope){ end, span->name });
	}
	spans->next = timeline_cursor_next(spans->cursor);
}

void open_spans_start(struct open_spans *spans, struct span_names *names, track_id track)
{
	const struct timeline_info *info = timeline_info(names->timeline);

	spans->cursor = timeline_cursor_open_flat(names->timeline, track);
	spans->next = timeline_cursor_next(spans->cursor);
	if (timeline_track_events(names->timeline, track) > SCOPE_LOOKS)
		spans->stride = (info->end - info->start) / SCOPE_LOOKS + 1;
}

static inline void stop_at(uint64_t *until, uint64_t now, uint64_t time)
{
	if (time > now && time < *until)
		*until = time;
}

name_id open_spans_advance(struct open_spans *spans, struct span_names *names, uint64_t now,
			   uint64_t *until)
{
	while (spans->next && spans->next->start <= now)
		take(spans, names, now);
	close_scopes(spans, now);

	struct open_scope scope = { 0 };

	if (spans->scopes.count)
		scope = spans->scopes.items[spans->scopes.count - 1];
	stop_at(until, now, spans->step.end);
	stop_at(until, now, spans->gpu_call.end);
	stop_at(until, now, spans->wait.start + spans->wait.duration);
	stop_at(until, now, spans->fetch_end);
	if (scope.end)
		stop_at(until, now, MAX(scope.end, now + spans->stride));
	if (spans->stride && spans->next) {
		stop_at(until, now, MAX(spans->next->start, now + spans->stride));
		while (spans->next && spans->next->start < *until &&
		       !changes_blame(names, spans->next))
			if (spans->next->start + spans->next->duration < *until)
				spans->next = timeline_cursor_next(spans->cursor);
			else
				take(spans, names, spans->next->start);
	}
	if (spans->next)
		stop_at(until, now, spans->next->start);
	return scope.name;
}

int open_spans_close(struct open_spans *spans, struct error *error)
{
	int failure = timeline_cursor_close(spans->cursor, error);

	vec_free(&spans->scopes);
	*spans = (struct open_spans){ 0 };
	return failure;
}
