// Which services and routes could take the packets, or the request, in question.
#pragma once

#include "report/why/search.h"

int takers_find(struct search *search, struct error *error);
