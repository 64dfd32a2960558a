/* A function's name with only what identifies it to a reader. */
#ifndef REPORT_DISPLAY_SHORT_NAME_H
#define REPORT_DISPLAY_SHORT_NAME_H

/* Without its return type, template arguments, parameters, tags and hash: "shop::Cache::put".
 * Rust's <Type as Trait>::f becomes Type::f, or Trait::f if the type has no path. A name whose
 * brackets don't match stays whole. Takes valid UTF-8, and returns an interned string that is not
 * escaped. */
const char *short_name(const char *function);

#endif
