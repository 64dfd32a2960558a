/* What each format's file defines, under the name NAME_writer. */
#ifndef REPORT_FORMATS_WRITER_H
#define REPORT_FORMATS_WRITER_H

#include <stdio.h>

#include "report/formats/text_page.h"

struct format_writer {
    /* Leaves write errors in the stream. Only text uses the options. */
    void (*write)(FILE *out, const struct report *report, const struct text_options *options);
    bool binary;
    bool cumulative;    /* it has counters, which a series of reports must not start afresh */
    bool hides_caveats; /* its viewers may not show report_caveats() */
};

#endif
