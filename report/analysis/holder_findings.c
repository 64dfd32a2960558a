#include "report/analysis/holder_findings.h"

#include <string.h>

#include "report/analysis/kernel_findings.h"
#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"
#include "report/model/operation.h"
#include "report/model/sums.h"

/* A long hold is followed by slow hand-offs, which are not counted as its own. */
#define LONG_HOLD_SHARE 0.25
#define SHORTAGE_SHARE 0.5

static bool is_same_call(const struct stack *a, const struct stack *b)
{
    return a->operation == b->operation && a->frames->len == b->frames->len &&
           (!a->frames->len ||
            memcmp(a->frames->pdata, b->frames->pdata, a->frames->len * sizeof(void *)) == 0);
}

/* The system calls that took longest in the holder's own call, or NULL. */
static struct stack *slowest_calls_of(const struct evidence *evidence, const struct stack *holder)
{
    for (guint i = 0; i < evidence->kernel_stacks->len; i++)
        if (is_same_call(evidence->kernel_stacks->pdata[i], holder))
            return evidence->kernel_stacks->pdata[i];
    return NULL;
}

/* Returns what the holder was doing, or NULL. It advises if that has a cure. */
static const char *explain_hold(const struct evidence *evidence, const struct stack *holder,
                                struct remedy *remedy)
{
    if (holder->kernel_ns < holder->long_ns / 2)
        return evidence->descriptor->explain_hold
                   ? evidence->descriptor->explain_hold(remedy, &evidence->symptoms, holder)
                   : NULL;

    struct stack *calls = slowest_calls_of(evidence, holder);
    if (!calls)
        return "in system calls";
    if (!calls->released_bytes)
        return intern_printf("getting memory from the kernel with %s", calls->call);
    g_autoptr(GPtrArray) releases = g_ptr_array_new();
    g_ptr_array_add(releases, calls);
    advise_on_releases(evidence, releases, remedy);
    return intern_printf("%s with %s", release_activity(evidence, calls), calls->call);
}

bool find_long_holder(const struct evidence *evidence, struct finding *finding,
                      struct remedy *remedy)
{
    const struct stack *worst = NULL;

    for (guint i = 0; i < evidence->holders->len; i++) {
        const struct stack *holder = evidence->holders->pdata[i];
        if (holder->long_ns > holder->preempted_ns && (!worst || holder->long_ns > worst->long_ns))
            worst = holder;
    }
    if (!worst || !evidence_explains(evidence, evidence->long_ns, LONG_HOLD_SHARE))
        return false;

    const char *activity = explain_hold(evidence, worst, remedy);
    finding->wait_ns = evidence->long_ns;
    finding->gain_ns = MAX(MIN(evidence->long_ns, evidence->idle_ns), worst->max_wait_ns);
    finding->evidence =
        intern_printf("%s held a lock for up to %s at a time, which caused %s of the waiting.%s",
                      words_call_site(worst), words_duration(worst->max_wait_ns).text,
                      words_percent(worst->long_ns, evidence->wait_ns).text,
                      activity ? intern_printf(" It was %s.", activity) : "");
    if (remedy->advice)
        return true;
    if (operation_flags(worst->operation_id) & OPERATION_MAINTAINS) {
        remedy->advice = intern_printf(
            "Try calling %s less often, or when the other threads are idle.", worst->operation);
        remedy->memory = intern_string("It costs only the memory that such a call gives back.");
    } else {
        remedy->advice = intern_string("Try keeping that call's blocks for reuse, or doing its "
                                       "work in smaller steps.");
        remedy->memory = intern_string("Blocks that are kept stay resident.");
    }
    return true;
}

bool cpus_were_short(const struct evidence *evidence)
{
    return evidence_explains(evidence, saturated_sum(evidence->preempted_ns, evidence->ready_ns),
                             SHORTAGE_SHARE);
}

bool find_preempted_holder(const struct evidence *evidence, struct finding *finding,
                           struct remedy *remedy)
{
    if (!cpus_were_short(evidence))
        return false;

    finding->wait_ns =
        MIN(saturated_sum(evidence->preempted_ns, evidence->ready_ns), evidence->wait_ns);
    /* A CPU that a waiter leaves goes to another thread, so there is little to win. With this gain
     * the finding leads unless another cause costs enough to matter by itself. */
    finding->gain_ns = saturated_from_real(MODERATE_LOSS * (double)evidence->cpu_ns);
    finding->evidence =
        intern_printf("There were too few CPUs (%s, %s): %s of the waiting was behind threads that "
                      "lost their CPU with a "
                      "lock held, and %s was for a thread that had been woken but got no CPU.",
                      words_count_of(evidence->symptoms.threads, "thread").text,
                      words_count_of(evidence->symptoms.cpus, "CPU").text,
                      words_percent(evidence->preempted_ns, evidence->wait_ns).text,
                      words_percent(evidence->ready_ns, evidence->wait_ns).text);
    remedy->advice = intern_string("Try fewer busy threads, or more CPUs free of other work.");
    remedy->memory = intern_string("It costs no memory.");
    return true;
}
