/* Lays out the document as one HTML file. */
#ifndef REPORT_FORMATS_HTML_HTML_H
#define REPORT_FORMATS_HTML_HTML_H

#include "report/formats/formats.h"

/* lists.c: Tables and lists whose rows have a count and a time. The page's switch picks which of
 * them gives the order and the bars. */

/* Like fprintf(), but every argument is escaped as text. Pass names through
 * words_escaped() first. */
void html_printf(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* An allocator's label, or nothing for NULL. */
void html_label(FILE *out, const char *label);

/* The attribute by which the script hides what is not the chosen program's. Nothing for NULL. */
void html_program_attribute(FILE *out, const char *program);

/* Leaves the tag open. The bar shows the share that `part` has of `whole`. */
void html_open_bar(FILE *out, const char *tag, struct waits part, struct waits whole);

void html_table(FILE *out, const struct report *report, const struct table *table, guint top);

/* Each fills the {{slot}} of its name in page.html. A list of several processes stands near the
 * top, and a single one at the end. */
void html_stacks(FILE *out, const struct document *document);
void html_processes(FILE *out, const struct document *document);
void html_process(FILE *out, const struct document *document);

/* data.c: The flame graph's stacks, as JSON that is safe inside a script element. view.js describes
 * its shape. */

void html_data(FILE *out, const struct document *document);

/* Frames of a lower kind are not the program's own in this stack. */
enum frame_kind html_own_kind(const struct stack *stack);

#endif
