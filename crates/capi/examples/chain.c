// The mean distance from each point to all of them: cdist, then a mean that follows its event.

#include <quernel.h>
#include <stdio.h>
#include <stdlib.h>

static void check(QuernelStatus status) {
    if (status != QUERNEL_STATUS_OK) {
        fprintf(stderr, "quernel: %s\n", quernel_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    QuernelDevice *device;
    QuernelQueue *queue;
    check(quernel_device_select("cpu", &device));
    check(quernel_queue_new(device, NULL, &queue));

    // Our own memory, which is read in place.
    float rows[3][2] = {{0, 0}, {3, 4}, {6, 8}};
    QuernelBuffer buffer = {
        .data = rows, .dtype = QUERNEL_DTYPE_F32, .ndim = 2, .shape = (size_t[]){3, 2}};
    QuernelArray *points;
    check(quernel_array_wrap(queue, &buffer, &points));

    // A look-up gives the result type and a function pointer.
    QuernelFunction cdist, mean;
    check(quernel_lookup(device, "cdist", (QuernelDType[]){buffer.dtype, buffer.dtype}, 2, &cdist));
    check(quernel_lookup(device, "mean", &cdist.result_dtype, 1, &mean));

    QuernelArray *distances;
    check(quernel_array_new(queue, cdist.result_dtype, 2, (size_t[]){3, 3}, QUERNEL_USM_DEVICE,
                            &distances));

    // Neither call waits. The second has the event of the first in its dependency vector.
    QuernelEvent *measured, *averaged;
    QuernelArg pairs[] = {quernel_arg_array("x", points), quernel_arg_array("y", points),
                          quernel_arg_array("out", distances)};
    check(cdist.kernel(cdist.entry, queue, pairs, 3, NULL, 0, &measured));
    QuernelArg by_row[] = {quernel_arg_array("a", distances), quernel_arg_integer("axis", 1)};
    check(mean.kernel(mean.entry, queue, by_row, 2, &measured, 1, &averaged));

    // With no "out", the call allocated its result.
    QuernelArray *result;
    float means[3];
    check(quernel_event_wait(averaged));
    check(quernel_event_result(averaged, 0, &result));
    check(quernel_array_read(result, means, sizeof means));
    printf("%.3f %.3f %.3f\n", means[0], means[1], means[2]);

    quernel_array_release(result);
    quernel_event_release(averaged);
    quernel_event_release(measured);
    quernel_array_release(distances);
    quernel_array_release(points);
    quernel_queue_release(queue);
    quernel_device_release(device);
    return EXIT_SUCCESS;
}
