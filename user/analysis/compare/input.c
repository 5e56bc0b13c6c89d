#include "analysis/compare/input.h"

#include "analysis/page.h"

void input_describe(struct input *input, const char *path, const struct summary *summary)
{
	const struct timeline *timeline = summary->timeline;
	const struct timeline_info *info = summary->info;
	const struct finding *primary = &summary->verdict.primary;

	*input = (struct input){
		.path = path,
		.host = info->host ? xstrdup(timeline_text(timeline, info->host)) : NULL,
		.duration_ns = summary->duration_ns,
		.events = summary->events,
		.lost = summary->lost,
		.lost_unknown = summary->lost_unknown,
		.truncated = info->truncated,
		.verdict = primary->kind,
		.verdict_share = primary->share,
		.headline = xstrdup(primary->headline ?: ""),
	};
	vec_for_each(label, &info->labels)
		if (!label->pid)
			vec_push(&input->labels,
				 (struct input_label){
					 xstrdup(timeline_text(timeline, label->key)),
					 xstrdup(timeline_text(timeline, label->value)) });
	vec_for_each(warning, &info->warnings)
		vec_push(&input->warnings, xstrdup(timeline_text(timeline, *warning)));
}

void input_free(struct input *input)
{
	vec_for_each(label, &input->labels) {
		free(label->key);
		free(label->value);
	}
	vec_free(&input->labels);
	sentences_free(&input->warnings);
	free(input->host);
	free(input->headline);
}

void input_print_json(struct json_printer *json, const struct input *input)
{
	json_print_text(json, "path", input->path);
	json_print_text(json, "host", input->host);
	json_print_uint(json, "duration_ns", input->duration_ns);
	json_print_uint(json, "events", input->events);
	json_print_uint(json, "lost", input->lost);
	json_print_bool(json, "lost_unknown", input->lost_unknown);
	json_print_bool(json, "truncated", input->truncated);
	json_print_open(json, "labels", '{');
	vec_for_each(label, &input->labels)
		json_print_text(json, label->key, label->value);
	json_print_close(json, '}');
	sentences_print_json(json, "warnings", &input->warnings);
	json_print_open(json, "verdict", '{');
	json_print_text(json, "primary", verdict_kind_name(input->verdict));
	json_print_double(json, "share", input->verdict_share);
	json_print_text(json, "headline", input->headline);
	json_print_close(json, '}');
}

void input_add_doubts(const struct input *input, const char *name, sentence_list *notes)
{
	if (input->lost)
		vec_push(notes, xasprintf("%s LOST %s%s of its events, so counts and totals may be "
					  "too low.",
					  name, input->lost_unknown ? "at least " : "",
					  format_count(input->lost).text));
	else if (input->lost_unknown && !input->truncated)
		vec_push(notes, xasprintf("%s MAY HAVE LOST events without a count.", name));
	if (input->truncated)
		vec_push(notes,
			 xasprintf("%s is TRUNCATED: this is the part that could be read.", name));
	if (input->warnings.count == 1)
		vec_push(notes, xasprintf("%s has a warning: %s", name, input->warnings.items[0]));
	else if (input->warnings.count)
		vec_push(notes, xasprintf("%s has %zu warnings, of which the last is: %s", name,
					  input->warnings.count,
					  input->warnings.items[input->warnings.count - 1]));
}

void sentences_print_text(const sentence_list *notes, FILE *out)
{
	if (notes->count)
		fputc('\n', out);
	vec_for_each(note, notes)
		page_print_wrapped(&(struct page){ .out = out }, *note);
}

void sentences_print_json(struct json_printer *json, const char *key, const sentence_list *notes)
{
	json_print_open(json, key, '[');
	vec_for_each(note, notes)
		json_print_text(json, NULL, *note);
	json_print_close(json, ']');
}

void sentences_free(sentence_list *notes)
{
	vec_for_each(note, notes)
		free(*note);
	vec_free(notes);
}
