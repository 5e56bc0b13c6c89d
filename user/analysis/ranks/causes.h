/* Sets a late rank's time outside its collectives against that of the ranks that are not late. */
#pragma once

#include "analysis/ranks/lineup.h"

struct causes {
	struct lineup *lineup;
	struct shares *own; /* by place, with the total taking in its collectives too */
	struct table details;
};

/* What a rank spends more of its time on than the others do. */
struct excess {
	uint32_t value;     /* a name_id, or 0 if nothing stands out */
	double own, others; /* shares of their time */
};

struct diagnosis {
	enum verdict_kind kind;
	struct excess whole;
	enum activity activity;
	struct excess subject, scope, function;
};

void causes_init(struct causes *causes, struct lineup *lineup);
void causes_free(struct causes *causes);
/* `blame` is NULL for time in a collective. */
void causes_add(struct causes *causes, const struct seat *seat, const struct blame *blame,
		uint64_t ns);
/* False if nothing that was measured sets it apart. */
bool causes_find(const struct causes *causes, const struct seat *late, struct diagnosis *cause);
