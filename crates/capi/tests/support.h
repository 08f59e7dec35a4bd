// What the C tests share: checks, and short ways to make arrays and calls.

#include <quernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(list) (sizeof(list) / sizeof(list)[0])

#define CHECK(condition)                                                                   \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            fprintf(stderr, "%s:%d: %s\n  last error: %s\n", __FILE__, __LINE__, #condition, \
                    quernel_last_error());                                                 \
            exit(EXIT_FAILURE);                                                            \
        }                                                                                  \
    } while (0)

#define OK(call) CHECK((call) == QUERNEL_STATUS_OK)

// The call fails with QUERNEL_STATUS_`status`, and a message that holds `words`.
#define FAILS(call, status, words) \
    CHECK((call) == QUERNEL_STATUS_##status && strstr(quernel_last_error(), words))

// The two arguments that stand for a list of QuernelArg.
#define ARGS(...) (QuernelArg[]){__VA_ARGS__}, COUNT(((QuernelArg[]){__VA_ARGS__}))

static QuernelDevice *device;
static QuernelQueue *queue;

static inline void start(void) {
    OK(quernel_device_select("cpu", &device));
    OK(quernel_queue_new(device, NULL, &queue));
}

static inline void finish(void) {
    OK(quernel_queue_release(queue));
    OK(quernel_device_release(device));
}

// A vector in shared memory, with a copy of `values`.
static inline QuernelArray *vector(QuernelDType dtype, size_t len, const void *values) {
    QuernelArray *array;
    OK(quernel_array_new(queue, dtype, 1, &len, QUERNEL_USM_SHARED, &array));
    OK(quernel_array_write(array, values, len * quernel_dtype_size(dtype)));
    return array;
}

static inline QuernelEvent *submit(const char *name, const QuernelArg *args, size_t count) {
    QuernelEvent *event;
    OK(quernel_submit(name, queue, args, count, NULL, 0, &event));
    return event;
}

static inline bool holds(const QuernelArray *array, const void *expected, size_t bytes) {
    void *actual = malloc(bytes);
    OK(quernel_array_read(array, actual, bytes));
    bool equal = memcmp(actual, expected, bytes) == 0;
    free(actual);
    return equal;
}

static inline bool gives(const QuernelEvent *event, size_t index, const void *expected,
                         size_t bytes) {
    QuernelArray *result;
    OK(quernel_event_result(event, index, &result));
    bool equal = holds(result, expected, bytes);
    OK(quernel_array_release(result));
    return equal;
}

#define HOLDS(array, type, ...) \
    CHECK(holds(array, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
#define GIVES(event, index, type, ...) \
    CHECK(gives(event, index, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
