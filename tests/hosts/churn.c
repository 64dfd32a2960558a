/* churn [THREADS [MILLISECONDS [BYTES]]]: threads allocate and free as fast as they can, with the
 * allocator's settings left alone. */
#include <stdio.h>

#include "tests/support/churn.h"

int main(int argc, char **argv)
{
    churn_start(number_argument(argc, argv, 1, 4), number_argument(argc, argv, 3, 5000));
    sleep_us(number_argument(argc, argv, 2, 300) * 1000);
    churn_stop();
    puts("done");
    return 0;
}
