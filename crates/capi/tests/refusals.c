// Null and mismatched arguments give a status, and a message that names them.

#include <math.h>

#include "support.h"

#define IS_NULL(call, name) FAILS(call, VALUE, name ": it is NULL")
#define MEAN(...) quernel_submit("mean", queue, ARGS(__VA_ARGS__), NULL, 0, &event)

static const QuernelDType F64 = QUERNEL_DTYPE_F64;
static const size_t two = 2;
static double values[2] = {1, 2};

// Live handles, and places that no call here fills.
static QuernelArray *x, *array;
static QuernelEvent *done, *event;
static QuernelFunction mean, function;
static QuernelMapping *mapping;
static void *data;

static int succeed(void *context) {
    return context != NULL;
}

static void null_devices_and_queues(void) {
    QuernelDevice *other = device;
    QuernelQueue *fresh;
    QuernelDeviceInfo info;
    IS_NULL(quernel_device_select(NULL, &other), "filter");
    CHECK(other == NULL);
    IS_NULL(quernel_device_select("cpu", NULL), "device");
    IS_NULL(quernel_device_new_cpu(1, NULL), "device");
    IS_NULL(quernel_device_info(NULL, &info), "device");
    IS_NULL(quernel_device_info(device, NULL), "info");
    IS_NULL(quernel_queue_new(NULL, NULL, &fresh), "device");
    IS_NULL(quernel_queue_new(device, NULL, NULL), "queue");
    IS_NULL(quernel_queue_wait(NULL), "queue");
    IS_NULL(quernel_queue_host_task(NULL, succeed, NULL, NULL, 0, &event), "queue");
    IS_NULL(quernel_queue_host_task(queue, NULL, NULL, NULL, 0, &event), "task");
    IS_NULL(quernel_queue_host_task(queue, succeed, NULL, NULL, 1, &event), "depends");
    IS_NULL(quernel_queue_host_task(queue, succeed, NULL, NULL, 0, NULL), "event");
}

static void null_arrays(void) {
    QuernelBuffer buffer = {.dtype = F64, .ndim = 1, .shape = &two};
    QuernelArrayInfo info;
    IS_NULL(quernel_array_new(NULL, F64, 1, &two, QUERNEL_USM_SHARED, &array), "queue");
    IS_NULL(quernel_array_new(queue, F64, 1, NULL, QUERNEL_USM_SHARED, &array), "shape");
    IS_NULL(quernel_array_new(queue, F64, 1, &two, QUERNEL_USM_SHARED, NULL), "array");
    IS_NULL(quernel_array_wrap(NULL, &buffer, &array), "queue");
    IS_NULL(quernel_array_wrap(queue, NULL, &array), "buffer");
    IS_NULL(quernel_array_wrap(queue, &buffer, &array), "data");
    IS_NULL(quernel_array_wrap(queue, &buffer, NULL), "array");
    IS_NULL(quernel_array_view(NULL, 0, 1, &two, NULL, &array), "array");
    IS_NULL(quernel_array_view(x, 0, 1, NULL, NULL, &array), "shape");
    IS_NULL(quernel_array_view(x, 0, 1, &two, NULL, NULL), "view");
    IS_NULL(quernel_array_info(NULL, &info), "array");
    IS_NULL(quernel_array_info(x, NULL), "info");
    IS_NULL(quernel_array_wait(NULL), "array");
    IS_NULL(quernel_array_read(NULL, values, sizeof values), "array");
    IS_NULL(quernel_array_read(x, NULL, sizeof values), "data");
    IS_NULL(quernel_array_write(NULL, values, sizeof values), "array");
    IS_NULL(quernel_array_write(x, NULL, sizeof values), "data");
    IS_NULL(quernel_array_map(NULL, false, &data, &mapping), "array");
    IS_NULL(quernel_array_map(x, false, NULL, &mapping), "data");
    IS_NULL(quernel_array_map(x, false, &data, NULL), "mapping");
}

static void null_events(void) {
    QuernelEventStatus status;
    bool complete;
    size_t count;
    IS_NULL(quernel_event_status(NULL, &status), "event");
    IS_NULL(quernel_event_status(done, NULL), "status");
    IS_NULL(quernel_event_wait(NULL), "event");
    IS_NULL(quernel_event_wait_for(NULL, 1, &complete), "event");
    IS_NULL(quernel_event_wait_for(done, 1, NULL), "complete");
    IS_NULL(quernel_event_cancel(NULL), "event");
    IS_NULL(quernel_event_result_count(NULL, &count), "event");
    IS_NULL(quernel_event_result_count(done, NULL), "count");
    IS_NULL(quernel_event_result(NULL, 0, &array), "event");
    IS_NULL(quernel_event_result(done, 0, NULL), "array");
}

static void null_calls(void) {
    QuernelArg a = quernel_arg_array("a", x);
    QuernelEvent *gap[] = {done, NULL};
    IS_NULL(quernel_lookup(NULL, "mean", &F64, 1, &function), "device");
    IS_NULL(quernel_lookup(device, NULL, &F64, 1, &function), "name");
    IS_NULL(quernel_lookup(device, "mean", NULL, 1, &function), "dtypes");
    IS_NULL(quernel_lookup(device, "mean", &F64, 1, NULL), "function");
    IS_NULL(mean.kernel(NULL, queue, &a, 1, NULL, 0, &event), "entry");
    IS_NULL(mean.kernel(mean.entry, NULL, &a, 1, NULL, 0, &event), "queue");
    IS_NULL(mean.kernel(mean.entry, queue, NULL, 1, NULL, 0, &event), "args");
    IS_NULL(mean.kernel(mean.entry, queue, &a, 1, NULL, 1, &event), "depends");
    IS_NULL(mean.kernel(mean.entry, queue, &a, 1, gap, 2, &event), "depends");
    IS_NULL(mean.kernel(mean.entry, queue, &a, 1, NULL, 0, NULL), "event");
    IS_NULL(quernel_submit(NULL, queue, &a, 1, NULL, 0, &event), "name");
    IS_NULL(quernel_submit("mean", NULL, &a, 1, NULL, 0, &event), "queue");
    IS_NULL(MEAN(quernel_arg_array(NULL, x)), "name");
    IS_NULL(MEAN(quernel_arg_array("a", NULL)), "a");
    IS_NULL(MEAN(a, quernel_arg_text("dtype", NULL)), "dtype");
    IS_NULL(MEAN(a, quernel_arg_integers("axis", NULL, 1)), "axis");
    IS_NULL(MEAN(a, quernel_arg_reals("axis", NULL, 1)), "axis");
    IS_NULL(MEAN(a, quernel_arg_list("axis", NULL, 1)), "axis");
}

static void releasing_null_does_nothing(void) {
    OK(quernel_device_release(NULL));
    OK(quernel_queue_release(NULL));
    OK(quernel_event_release(NULL));
    OK(quernel_array_release(NULL));
    OK(quernel_mapping_release(NULL));
}

static void handles_of_another_kind(void) {
    FAILS(quernel_queue_wait((void *)device), TYPE, "queue: it is a handle of another kind");
    FAILS(quernel_event_release((void *)x), TYPE, "event: it is a handle of another kind");
    FAILS(MEAN(quernel_arg_array("a", (void *)queue)), TYPE, "a: it is a handle of another kind");
}

static void bad_settings(void) {
    QuernelDevice *other;
    QuernelQueue *fresh;
    bool complete;
    FAILS(quernel_device_select("abacus", &other), UNKNOWN, "abacus");
    FAILS(quernel_device_select("\xff", &other), VALUE, "UTF-8");
    FAILS(quernel_device_new_cpu(0, &other), VALUE, "threads");
    FAILS(quernel_queue_new(device, &(QuernelQueueOptions){.priority = 9}, &fresh), VALUE, "priority");
    FAILS(quernel_event_wait_for(done, NAN, &complete), VALUE, "seconds");
    FAILS(quernel_event_result(done, 1, &array), OUT_OF_RANGE, "index");
    CHECK(quernel_dtype_size(0) == 0);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void bad_arrays(void) {
    size_t huge[] = {SIZE_MAX / 4, 8};
    FAILS(quernel_array_new(queue, 99, 1, &two, QUERNEL_USM_SHARED, &array), VALUE, "dtype");
    FAILS(quernel_array_new(queue, F64, 1, &two, 99, &array), VALUE, "usm_type");
    FAILS(quernel_array_new(queue, F64, SIZE_MAX, &two, QUERNEL_USM_SHARED, &array), SHAPE, "ndim");
    FAILS(quernel_array_new(queue, F64, 2, huge, QUERNEL_USM_SHARED, &array), SHAPE, "shape");
    FAILS(quernel_array_new(queue, F64, 1, huge, QUERNEL_USM_SHARED, &array), OUT_OF_MEMORY, "bytes");
    FAILS(quernel_array_view(x, 1, 1, &two, NULL, &array), OUT_OF_RANGE, "layout");
    FAILS(quernel_array_view(x, -1, 1, &two, NULL, &array), OUT_OF_RANGE, "offset");
    FAILS(quernel_array_view(x, 0, 1, &two, (ptrdiff_t[]){-1}, &array), OUT_OF_RANGE, "strides");
    FAILS(quernel_array_read(x, values, sizeof values - 1), SHAPE, "bytes");
    FAILS(quernel_array_write(x, values, sizeof values + 1), SHAPE, "bytes");

    int releases = 0;
    QuernelBuffer buffer = {.data = (char *)values + 1, .dtype = F64, .release = count_release,
                            .context = &releases};
    FAILS(quernel_array_wrap(queue, &buffer, &array), VALUE, "aligned");
    IS_NULL(quernel_array_wrap(queue, &buffer, NULL), "array");
    buffer.data = values, buffer.ndim = 1, buffer.shape = huge;
    FAILS(quernel_array_wrap(queue, &buffer, &array), VALUE, "too large");
    CHECK(releases == 3);
}

static void memory_that_cannot_be_used_so(void) {
    QuernelBuffer buffer = {.data = values, .dtype = F64, .read_only = true};
    QuernelArray *fixed, *hidden;
    QuernelMapping *held;
    OK(quernel_array_wrap(queue, &buffer, &fixed));
    FAILS(quernel_array_map(fixed, true, &data, &mapping), READ_ONLY, "read-only");
    FAILS(quernel_array_write(fixed, &values[1], sizeof(double)), READ_ONLY, "read-only");
    FAILS(MEAN(quernel_arg_array("a", x), quernel_arg_array("out", fixed)), VALUE, "read-only");
    OK(quernel_array_release(fixed));

    OK(quernel_array_new(queue, F64, 0, NULL, QUERNEL_USM_DEVICE, &hidden));
    FAILS(quernel_array_map(hidden, false, &data, &mapping), UNSUPPORTED, "device memory");
    OK(quernel_array_release(hidden));

    OK(quernel_array_map(x, true, &data, &held));
    CHECK(MEAN(quernel_arg_array("a", x)) == QUERNEL_STATUS_MAPPED);
    OK(quernel_mapping_release(held));
}

static void mismatched_lookups(void) {
    QuernelDType complex = QUERNEL_DTYPE_C64;
    FAILS(quernel_lookup(device, "maen", &F64, 1, &function), UNKNOWN, "maen");
    FAILS(quernel_lookup(device, "cdist", (QuernelDType[]){complex, F64}, 2, &function), TYPE, "x: ");
    FAILS(quernel_lookup(device, "cdist", (QuernelDType[]){F64, complex}, 2, &function), TYPE, "y: ");
    FAILS(quernel_lookup(device, "mean", (QuernelDType[]){F64, F64}, 2, &function), VALUE, "dtypes");
    FAILS(quernel_lookup(device, "mean", NULL, 0, &function), VALUE, "dtypes");
    FAILS(quernel_lookup(device, "mean", (QuernelDType[]){0}, 1, &function), VALUE, "dtypes");
}

static void mismatched_calls(void) {
    QuernelArg a = quernel_arg_array("a", x), axis = quernel_arg_integer("axis", 0), circle;
    circle = quernel_arg_list("axis", &circle, 1);
    OK(quernel_lookup(device, "mean", (QuernelDType[]){QUERNEL_DTYPE_F32}, 1, &function));
    FAILS(function.kernel(function.entry, queue, &a, 1, NULL, 0, &event), TYPE, "mean(float32)");
    FAILS(mean.kernel(mean.entry, queue, NULL, 0, NULL, 0, &event), TYPE, "inputs");
    FAILS(mean.kernel(mean.entry, queue, &a, SIZE_MAX, NULL, 0, &event), VALUE, "too large");
    FAILS(MEAN(axis), TYPE, "needs its arrays");
    FAILS(MEAN(a, a), TYPE, "twice");
    FAILS(MEAN(a, axis, axis), TYPE, "twice");
    FAILS(MEAN(a, quernel_arg_integer("axes", 0)), TYPE, "takes no \"axes\"");
    FAILS(MEAN(quernel_arg_real("a", 1)), TYPE, "a: expected an array");
    FAILS(MEAN(a, quernel_arg_array("axis", x)), TYPE, "axis: expected");
    FAILS(MEAN(a, quernel_arg_text("axis", "first")), TYPE, "axis: expected");
    FAILS(MEAN(a, quernel_arg_integer("axis", 1)), AXIS, "axis");
    FAILS(MEAN(a, circle), VALUE, "nested");
    FAILS(MEAN(a, quernel_arg_array("out", x)), SHAPE, "out");
}

// With its first inputs misshapen or left out, no function may panic.
static void every_function_survives_the_wrong_arrays(void) {
    const char *names[] = {"a", "x", "y", "data", "weights", "m", "state", "other", "x1", "x2"};
    const char *name;
    for (size_t i = 0; (name = quernel_function_name(i)); i++) {
        for (size_t j = 0; j < COUNT(names); j++) {
            QuernelEvent *tried;
            QuernelStatus status =
                quernel_submit(name, queue, ARGS(quernel_arg_array(names[j], x)), NULL, 0, &tried);
            if (status == QUERNEL_STATUS_OK) status = quernel_event_wait(tried);
            CHECK(status != QUERNEL_STATUS_PANICKED);
            OK(quernel_event_release(tried));
        }
    }
}

int main(void) {
    CHECK(strcmp(quernel_last_error(), "") == 0);
    start();
    x = vector(F64, 2, values);
    done = submit("mean", ARGS(quernel_arg_array("a", x)));
    OK(quernel_lookup(device, "mean", &F64, 1, &mean));
    null_devices_and_queues();
    null_arrays();
    null_events();
    null_calls();
    releasing_null_does_nothing();
    handles_of_another_kind();
    bad_settings();
    bad_arrays();
    memory_that_cannot_be_used_so();
    mismatched_lookups();
    mismatched_calls();
    every_function_survives_the_wrong_arrays();
    CHECK(array == NULL && event == NULL && mapping == NULL);
    GIVES(done, 0, double, 1.5);
    OK(quernel_event_release(done));
    OK(quernel_array_release(x));
    finish();
}
