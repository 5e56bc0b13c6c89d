#include "analysis/verdict/tally.h"

#include "analysis/distribution.h"

static struct blame keep_facets(const struct blame *blame, unsigned facets)
{
	const struct thread_id nobody = { 0 };

	return (struct blame){
		.activity = facets & BY_ACTIVITY ? blame->activity : 0,
		.thread = facets & BY_THREAD ? blame->thread : nobody,
		.subject = facets & BY_SUBJECT ? blame->subject : 0,
		.scope = facets & BY_SCOPE ? blame->scope : 0,
		.function = facets & BY_FUNCTION ? blame->function : 0,
		.other = facets & BY_OTHER ? blame->other : nobody,
		.other_activity = facets & BY_OTHER_ACTIVITY ? blame->other_activity : 0,
		.makes_input = facets & BY_INPUT ? blame->makes_input : 0,
	};
}

static int most_time_first(const void *left, const void *right)
{
	const struct culprit *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: memcmp(&b->blame, &a->blame, sizeof(a->blame));
}

culprit_list tally(const struct account *account, struct tally_query query)
{
	static const struct blame nameless;
	struct table places = TABLE_OF(struct blame, size_t);
	culprit_list sums = { xcalloc(account->culprits.count + 1, sizeof(struct culprit)) };

	vec_for_each(culprit, &account->culprits) {
		struct blame key = keep_facets(&culprit->blame, query.facets);

		if (culprit->blame.kind != query.kind ||
		    (query.activities && !(query.activities & ONLY(culprit->blame.activity))) ||
		    (query.only_named && memcmp(&key, &nameless, sizeof(key)) == 0))
			continue;

		size_t *place = table_put(&places, &key);

		if (!*place) {
			sums.items[sums.count].blame = key;
			*place = ++sums.count;
		}
		add_saturating(&sums.items[*place - 1].ns, culprit->ns);
	}
	table_free(&places);
	vec_sort(&sums, most_time_first);
	return sums;
}

struct culprit tally_largest(const struct account *account, struct tally_query query)
{
	culprit_list sums = tally(account, query);
	struct culprit largest = sums.items[0];

	vec_free(&sums);
	return largest;
}
