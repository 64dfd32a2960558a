/* Writes markup with its arguments escaped. */
#ifndef REPORT_FORMATS_HTML_ESCAPE_H
#define REPORT_FORMATS_HTML_ESCAPE_H

#include <glib.h>
#include <stdio.h>

/* Like fprintf(), but every argument is escaped as text. Pass names through words_escaped()
 * first. */
void html_printf(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
