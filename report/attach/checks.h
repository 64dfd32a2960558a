/* Finds what would make attaching fail, or harm the process, without touching it. */
#ifndef REPORT_ATTACH_CHECKS_H
#define REPORT_ATTACH_CHECKS_H

#include "report/attach/target.h"

bool target_check(struct target *target, bool despite_seccomp, GError **error);

/* Whether any of its threads has a seccomp filter by now. */
bool target_has_filter(const struct target *target);

#endif
