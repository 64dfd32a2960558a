/* Stacks added up by the line of the program's own code that they come from. */
#ifndef REPORT_ANALYSIS_CALL_SITES_H
#define REPORT_ANALYSIS_CALL_SITES_H

#include "report/model/report.h"

struct call_site {
    const struct frame *frame; /* see stack_first_program_frame() */
    struct waits waits;
    guint stacks;
};

/* Of struct call_site, ranked as the role's stacks are. The caller unrefs it. */
GArray *report_call_sites(const struct report *report, enum role role);

/* Whether no stack has a quarter of the total, and the call sites add some of them up. */
bool call_sites_say_more(const struct report *report, enum role role, const GArray *sites);

#endif
