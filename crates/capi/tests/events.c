// Order, failure and lifetime, shown with gates that the tests open.

#include <pthread.h>
#include <stdatomic.h>

#include "support.h"

// A host task that ends, with `result`, once the test lets it take the lock.
typedef struct {
    pthread_mutex_t lock;
    int result;
    QuernelEvent *event;
} Gate;

static int pass(void *context) {
    Gate *gate = context;
    pthread_mutex_lock(&gate->lock);
    pthread_mutex_unlock(&gate->lock);
    return gate->result;
}

static void shut(Gate *gate, const QuernelQueue *on) {
    pthread_mutex_init(&gate->lock, NULL);
    pthread_mutex_lock(&gate->lock);
    OK(quernel_queue_host_task(on, pass, gate, NULL, 0, &gate->event));
}

static void open_with(Gate *gate, int result) {
    gate->result = result;
    pthread_mutex_unlock(&gate->lock);
    CHECK((quernel_event_wait(gate->event) == QUERNEL_STATUS_OK) == (result == 0));
    OK(quernel_event_release(gate->event));
    pthread_mutex_destroy(&gate->lock);
}

static QuernelEventStatus status_of(const QuernelEvent *event) {
    QuernelEventStatus status;
    OK(quernel_event_status(event, &status));
    return status;
}

static QuernelArray *numbers;

static QuernelEvent *sum_after(QuernelEvent *const *depends, size_t count) {
    QuernelFunction sum;
    QuernelEvent *event;
    OK(quernel_lookup(device, "sum", (QuernelDType[]){QUERNEL_DTYPE_I32}, 1, &sum));
    OK(sum.kernel(sum.entry, queue, ARGS(quernel_arg_array("a", numbers)), depends, count, &event));
    return event;
}

static void a_command_waits_for_its_dependencies_alone(void) {
    Gate gate;
    bool complete;
    shut(&gate, queue);
    QuernelEvent *vector[] = {gate.event, gate.event};
    QuernelEvent *held = sum_after(vector, 2), *independent = sum_after(NULL, 0);
    GIVES(independent, 0, int64_t, 6);
    OK(quernel_event_wait_for(held, 0.001, &complete));
    CHECK(!complete && status_of(held) == QUERNEL_EVENT_STATUS_WAITING);
    open_with(&gate, 0);
    OK(quernel_event_wait_for(held, 1e300, &complete));
    CHECK(complete && status_of(held) == QUERNEL_EVENT_STATUS_COMPLETE);
    GIVES(held, 0, int64_t, 6);
    OK(quernel_event_release(independent));
    OK(quernel_event_release(held));
}

static void a_new_event_may_take_the_place_of_its_dependency(void) {
    QuernelEvent *first = sum_after(NULL, 0), *last = first;
    OK(quernel_submit("sum", queue, ARGS(quernel_arg_array("a", numbers)), &last, 1, &last));
    GIVES(last, 0, int64_t, 6);
    OK(quernel_event_release(first));
    OK(quernel_event_release(last));
}

static void failure_reaches_dependents_and_their_results(void) {
    Gate gate;
    QuernelArray *result;
    int64_t sum;
    shut(&gate, queue);
    QuernelEvent *skipped = sum_after(&gate.event, 1);
    OK(quernel_event_result(skipped, 0, &result));
    open_with(&gate, 7);
    FAILS(quernel_event_wait(skipped), FAILED, "returned 7");
    CHECK(status_of(skipped) == QUERNEL_EVENT_STATUS_FAILED);
    FAILS(quernel_array_read(result, &sum, sizeof sum), FAILED, "returned 7");
    OK(quernel_array_release(result));
    OK(quernel_event_release(skipped));
}

static void a_fault_in_the_values_arrives_on_the_event_or_the_queue(void) {
    QuernelArray *large = vector(QUERNEL_DTYPE_I64, 2, (int64_t[]){INT64_MAX, 1});
    QuernelEvent *event = submit("sum", ARGS(quernel_arg_array("a", large)));
    CHECK(quernel_event_wait(event) == QUERNEL_STATUS_OVERFLOW);
    OK(quernel_event_release(event));
    OK(quernel_event_release(submit("sum", ARGS(quernel_arg_array("a", large)))));
    CHECK(quernel_queue_wait(queue) == QUERNEL_STATUS_OVERFLOW);
    OK(quernel_queue_wait(queue));
    OK(quernel_array_release(large));
}

static void a_cancelled_command_is_skipped(void) {
    Gate gate;
    shut(&gate, queue);
    QuernelEvent *event = sum_after(&gate.event, 1);
    OK(quernel_event_cancel(event));
    open_with(&gate, 0);
    FAILS(quernel_event_wait(event), CANCELLED, "cancelled");
    OK(quernel_event_release(event));
}

static void a_queue_keeps_its_order_and_its_limit(void) {
    QuernelQueueOptions options = {.in_order = true, .priority = QUERNEL_PRIORITY_HIGH, .limit = 2};
    QuernelQueue *ordered;
    QuernelEvent *second, *third;
    QuernelArg arg = quernel_arg_array("a", numbers);
    Gate gate;
    OK(quernel_queue_new(device, &options, &ordered));
    shut(&gate, ordered);
    OK(quernel_submit("sum", ordered, &arg, 1, NULL, 0, &second));
    CHECK(status_of(second) == QUERNEL_EVENT_STATUS_WAITING);
    FAILS(quernel_submit("sum", ordered, &arg, 1, NULL, 0, &third), BUSY, "limit");
    open_with(&gate, 0);
    GIVES(second, 0, int64_t, 6);
    OK(quernel_event_release(second));
    OK(quernel_queue_release(ordered));
}

static int wait_for_queue(void *context) {
    FAILS(quernel_queue_wait(context), WAIT_IN_COMMAND, "cannot wait");
    FAILS(quernel_array_write(numbers, (int32_t[3]){0}, 12), WAIT_IN_COMMAND, "cannot wait");
    return 0;
}

static void a_host_task_cannot_wait(void) {
    QuernelEvent *event;
    OK(quernel_queue_host_task(queue, wait_for_queue, queue, NULL, 0, &event));
    OK(quernel_event_wait(event));
    HOLDS(numbers, int32_t, 1, 2, 3);
    OK(quernel_event_release(event));
}

static atomic_int frees;

static void count_and_free(void *memory) {
    free(memory);
    frees++;
}

static void pending_work_keeps_what_its_handles_released(void) {
    QuernelDevice *own;
    QuernelQueue *on;
    QuernelArray *x, *result;
    QuernelEvent *event;
    Gate gate;
    double *values = malloc(2 * sizeof *values);
    values[0] = 1, values[1] = 4;
    QuernelBuffer buffer = {.data = values, .dtype = QUERNEL_DTYPE_F64, .ndim = 1,
                            .shape = (size_t[]){2}, .release = count_and_free, .context = values};
    OK(quernel_device_new_cpu(1, &own));
    OK(quernel_queue_new(own, NULL, &on));
    OK(quernel_array_wrap(on, &buffer, &x));
    shut(&gate, queue);
    OK(quernel_submit("mean", on, ARGS(quernel_arg_array("a", x)), &gate.event, 1, &event));
    OK(quernel_event_result(event, 0, &result));
    OK(quernel_event_release(event));
    OK(quernel_array_release(x));
    OK(quernel_queue_release(on));
    OK(quernel_device_release(own));
    CHECK(frees == 0);
    open_with(&gate, 0);
    HOLDS(result, double, 2.5);
    CHECK(frees == 1);
    OK(quernel_array_release(result));
}

static void *sum_and_fail(void *name) {
    for (int i = 0; i < 200; i++) {
        QuernelEvent *event = sum_after(NULL, 0), *refused;
        FAILS(quernel_submit(name, queue, NULL, 0, NULL, 0, &refused), UNKNOWN, name);
        GIVES(event, 0, int64_t, 6);
        CHECK(strstr(quernel_last_error(), name));
        OK(quernel_event_release(event));
    }
    return NULL;
}

static void threads_share_handles_and_keep_their_own_messages(void) {
    char *names[] = {"first?", "second?", "third?"};
    pthread_t threads[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++) {
        CHECK(pthread_create(&threads[i], NULL, sum_and_fail, names[i]) == 0);
    }
    for (size_t i = 0; i < COUNT(names); i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(void) {
    start();
    numbers = vector(QUERNEL_DTYPE_I32, 3, (int32_t[]){1, 2, 3});
    a_command_waits_for_its_dependencies_alone();
    a_new_event_may_take_the_place_of_its_dependency();
    failure_reaches_dependents_and_their_results();
    a_fault_in_the_values_arrives_on_the_event_or_the_queue();
    a_cancelled_command_is_skipped();
    a_queue_keeps_its_order_and_its_limit();
    a_host_task_cannot_wait();
    pending_work_keeps_what_its_handles_released();
    threads_share_handles_and_keep_their_own_messages();
    OK(quernel_array_release(numbers));
    finish();
}
