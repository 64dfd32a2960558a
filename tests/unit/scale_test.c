#include "collector/scale.h"
#include "tests/unit/unit.h"

TEST(size_classes_cover_every_size_once)
{
    for (unsigned slack = 0; slack <= 8; slack += 8) {
        uint64_t next = 0;
        for (unsigned size_class = 1; size_class < SIZE_CLASSES; size_class++) {
            uint64_t max = size_class_max(size_class, slack);
            assert_int_equal(size_class_min(size_class, slack), next);
            assert_int_equal(size_class_of(next, slack), size_class);
            assert_int_equal(size_class_of(max, slack), size_class);
            next = max + 1;
        }
        assert_int_equal(next - 1, INT64_MAX);
        assert_int_equal(size_class_of(UINT64_MAX, slack), SIZE_CLASSES - 1);
    }
}

TEST(size_classes_step_by_16_and_then_double)
{
    assert_int_equal(size_class_max(size_class_of(17, 0), 0), 32);
    assert_int_equal(size_class_min(size_class_of(128, 0), 0), 113);
    assert_int_equal(size_class_min(size_class_of(2000, 0), 0), 1025);
    assert_int_equal(size_class_max(size_class_of(2000, 0), 0), 2048);
}

TEST(a_glibc_block_shares_a_class_with_its_request)
{
    for (uint64_t request = 0; request < 100000; request++) {
        uint64_t usable = request <= 24 ? 24 : (request + 8 + 15) / 16 * 16 - 8;
        assert_int_equal(size_class_of(usable, 8), size_class_of(request, 8));
    }
}

TEST(histogram_buckets_are_contiguous_and_narrow)
{
    assert_int_equal(histogram_start_ns(0), 0);
    for (unsigned bucket = 0; bucket + 1 < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t start = histogram_start_ns(bucket);
        uint64_t end = histogram_start_ns(bucket + 1);
        assert_int_equal(histogram_bucket(start), bucket);
        assert_int_equal(histogram_bucket(end - 1), bucket);
        assert_in_range(end - start, 1, start < 16 ? 1 : start / 16);
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

TEST(timeline_buckets_fold_into_any_later_width)
{
    uint64_t last_width = 1;
    for (unsigned bucket = 0; bucket + 1 < TIMELINE_BUCKETS; bucket++) {
        uint64_t start = timeline_start_ns(bucket);
        uint64_t width = timeline_start_ns(bucket + 1) - start;
        assert_int_equal(timeline_bucket(start), bucket);
        assert_int_equal(timeline_bucket(start + width - 1), bucket);
        assert_int_equal(width % last_width, 0);
        assert_int_equal(start % width, 0);
        last_width = width;
    }
    assert_int_equal(timeline_bucket(UINT64_MAX), TIMELINE_BUCKETS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(size_classes_cover_every_size_once),
        cmocka_unit_test(size_classes_step_by_16_and_then_double),
        cmocka_unit_test(a_glibc_block_shares_a_class_with_its_request),
        cmocka_unit_test(histogram_buckets_are_contiguous_and_narrow),
        cmocka_unit_test(timeline_buckets_fold_into_any_later_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
