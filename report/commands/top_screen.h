/* The full-screen display of `heapjam top`. */
#ifndef REPORT_COMMANDS_TOP_SCREEN_H
#define REPORT_COMMANDS_TOP_SCREEN_H

#include "report/commands/top_watch.h"

/* Shows the watch on the terminal until there is no more to show or the user quits. Returns false
 * at once if the terminal can't do that. A signal ends the program, with the terminal restored. */
bool watch_on_screen(struct watch *watch);

#endif
