#include "report/why/findings.h"

#include <string.h>

const char *const why_verdict_names[WHY_VERDICT_COUNT] = {
	[WHY_PASSES] = "passes",
	[WHY_MAY_REFUSE] = "may refuse",
	[WHY_WOULD_REFUSE] = "would refuse",
	[WHY_REFUSES] = "refuses",
};

const struct service *findings_service(const struct findings *findings, const char *name)
{
	vector_for_each(service, &findings->services)
		if (strcmp((*service)->name, name) == 0)
			return *service;
	return NULL;
}

const struct service *findings_taker(const struct findings *findings, const struct service *service)
{
	for (size_t i = 1; findings->has_request && i < findings->services.count; i++)
		if (findings->services.items[i]->parent == service)
			return findings->services.items[i];
	return service;
}

void findings_free(struct findings *findings)
{
	vector_for_each(finding, &findings->all)
		free(finding->text);
	free(findings->all.items);
	free(findings->services.items);
}
