/* Rows that have a count and a time. The page's switch picks which gives their order and bars. */
#ifndef REPORT_FORMATS_HTML_ROWS_H
#define REPORT_FORMATS_HTML_ROWS_H

#include <stdio.h>

#include "report/model/model.h"

/* Which rows to write, as guint indices into `weights`, an array of struct waits: the first `top`
 * by `sort`, and then those that are among the first by the other key. The caller unrefs it. */
GArray *html_rank_rows(const GArray *weights, enum sort_key sort, guint top);

/* Both leave the tag open. The bar shows the share that `part` has of `whole`. A row also has its
 * figures for the script, which ranks the children of an element of class "ranked". */
void html_open_bar(FILE *out, const char *tag, struct waits part, struct waits whole);
void html_open_row(FILE *out, const char *tag, struct waits part, struct waits whole, bool hidden);

/* An allocator's label, if the report has several. */
void html_label(FILE *out, const struct report *report, const char *label);

/* A frame's short name, and its file and line. */
void html_frame(FILE *out, const struct frame *frame);

#endif
