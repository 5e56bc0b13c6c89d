/* What is wrong with the links between a device and the CPU, for the verdicts that use them. */
#pragma once

#include "analysis/verdict/judge.h"
#include "timeline/rows.h"

struct pcie_health {
	const struct row *slow_hop; /* one that trained below what it can do, or NULL */
	double errors;              /* AER errors on the way, while recording */
};

/* `device` is a row of PCIE_DEVICES, or NULL. */
struct pcie_health pcie_path_health(struct timeline *timeline, const struct row *device);
/* Adds a line of evidence for each fault. */
void pcie_explain_health(const struct row *device, const struct pcie_health *health,
			 struct finding *finding);

/* Settles nothing: it tells of the faults on the way to a drive that the job waited for. */
extern const struct judge pcie_judge;
