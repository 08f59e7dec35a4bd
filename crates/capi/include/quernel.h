// The C interface of quernel. cbindgen writes this file: run `.ci/c --write` to bring it up to date.
//
// - A function that returns a QuernelStatus leaves the message of a failure in quernel_last_error().
// - A new handle is written through the last argument, which is set to NULL on failure.
// - Release each handle once. Releasing never waits, and pending work keeps what it needs.
// - Any thread may use a handle, and several may at once, until it is released.
// - A pointer may be NULL where the function says so, or where its length is 0.
// - Nothing that a pointer argument points to is kept after the call, unless the function says so.

#ifndef QUERNEL_H
#define QUERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. Later versions may add causes.
typedef enum {
  // It succeeded.
  QUERNEL_STATUS_OK = 0,
  // A value that makes no sense here, such as a null pointer.
  QUERNEL_STATUS_VALUE = 1,
  // A shape or length that does not fit.
  QUERNEL_STATUS_SHAPE = 2,
  // An axis that the array does not have.
  QUERNEL_STATUS_AXIS = 3,
  // An index or range past the end.
  QUERNEL_STATUS_OUT_OF_RANGE = 4,
  // An element type, argument or kind of handle that is not taken here, or a missing argument.
  QUERNEL_STATUS_TYPE = 5,
  // An operation that this kind of object does not offer, such as mapping device memory.
  QUERNEL_STATUS_UNSUPPORTED = 6,
  // A result that its integer type cannot hold.
  QUERNEL_STATUS_OVERFLOW = 7,
  // Weights that sum to zero.
  QUERNEL_STATUS_ZERO_DIVISION = 8,
  // No function or device has this name.
  QUERNEL_STATUS_UNKNOWN = 9,
  // Memory could not be had.
  QUERNEL_STATUS_OUT_OF_MEMORY = 10,
  // The command was cancelled.
  QUERNEL_STATUS_CANCELLED = 11,
  // The queue is at its limit of pending commands.
  QUERNEL_STATUS_BUSY = 12,
  // The memory is mapped.
  QUERNEL_STATUS_MAPPED = 13,
  // A write to read-only memory.
  QUERNEL_STATUS_READ_ONLY = 14,
  // A host task tried to wait, which could deadlock.
  QUERNEL_STATUS_WAIT_IN_COMMAND = 15,
  // The work was still pending when this process was forked.
  QUERNEL_STATUS_FORKED = 16,
  // A fault in the library, which was contained.
  QUERNEL_STATUS_PANICKED = 17,
  // Any other cause, such as a failed host task or a refusal by the system.
  QUERNEL_STATUS_FAILED = 18,
} QuernelStatus;

// How far a command has come.
typedef enum {
  // It waits for an earlier command.
  QUERNEL_EVENT_STATUS_WAITING = 0,
  // It waits for a thread.
  QUERNEL_EVENT_STATUS_READY = 1,
  // It has started.
  QUERNEL_EVENT_STATUS_RUNNING = 2,
  // It succeeded.
  QUERNEL_EVENT_STATUS_COMPLETE = 3,
  // It failed, was cancelled, or was skipped because something that it needs failed.
  QUERNEL_EVENT_STATUS_FAILED = 4,
} QuernelEventStatus;

// An N-d array with any strides, in memory that queues track.
typedef struct QuernelArray QuernelArray;

// Hardware that runs commands, with its workers and its pool of memory.
typedef struct QuernelDevice QuernelDevice;

// One function for given element types on one backend. It lasts as long as the process.
typedef struct QuernelEntry QuernelEntry;

// A submitted command. It keeps the command's results alive.
typedef struct QuernelEvent QuernelEvent;

// The host's hold on an array's memory. Commands that conflict with it are refused meanwhile.
typedef struct QuernelMapping QuernelMapping;

// Takes commands for a device. Those that conflict over an array run in the order of submission.
typedef struct QuernelQueue QuernelQueue;

// One named argument, from a `quernel_arg_` function. It borrows whatever that was given.
typedef struct {
  const char *name;
  uint32_t kind;
  int64_t integer;
  double real;
  const void *pointer;
  size_t len;
} QuernelArg;

// An element type: one of the `QUERNEL_DTYPE_` constants.
typedef uint32_t QuernelDType;

// A kind of unified shared memory: one of the `QUERNEL_USM_` constants.
typedef uint32_t QuernelUsmType;

// Memory of the caller's. Fields left at zero give a writable row-major array with no callback.
typedef struct {
  // The element at index 0, aligned for its type.
  void *data;
  // The element type.
  QuernelDType dtype;
  // The number of axes.
  size_t ndim;
  // The length of each axis.
  const size_t *shape;
  // The step along each axis in elements, which may be negative or zero. NULL is row-major.
  const ptrdiff_t *strides;
  // Whether writes are refused.
  bool read_only;
  // Called once with `context`, on any thread, when no handle or command has the memory any
  // more, or at once if wrapping fails. It must not throw or wait for a command.
  void (*release)(void *context);
  // What `release` is given.
  void *context;
} QuernelBuffer;

// What an array is. The lists are valid until its handle is released.
typedef struct {
  // The element type.
  QuernelDType dtype;
  // The kind of its memory.
  QuernelUsmType usm_type;
  // The number of axes.
  size_t ndim;
  // The length of each axis.
  const size_t *shape;
  // The step along each axis, in elements.
  const ptrdiff_t *strides;
  // The number of elements.
  size_t len;
} QuernelArrayInfo;

// What a device is. The text is valid until its handle is released.
typedef struct {
  // What the hardware calls itself.
  const char *name;
  // The kind of hardware, such as "cpu".
  const char *backend;
  // The number of workers.
  size_t threads;
} QuernelDeviceInfo;

// How urgent a queue's commands are: one of the `QUERNEL_PRIORITY_` constants.
typedef uint32_t QuernelPriority;

// The settings of a queue. All zeros are the defaults.
typedef struct {
  // Whether each command waits for the one before.
  bool in_order;
  // How urgent the commands are.
  QuernelPriority priority;
  // How many may be pending before one is refused with `QUERNEL_STATUS_BUSY`. 0 is no limit.
  size_t limit;
} QuernelQueueOptions;

// The body of a host task. Any result but 0 fails it.
typedef int (*QuernelTask)(void *context);

// Validates `args`, submits the work to run after `depends`, and gives its event without waiting.
//
// `entry` is the one that was looked up with this pointer. The inputs must have its element
// types, and the queue its backend.
typedef QuernelStatus (*QuernelKernel)(const QuernelEntry *entry,
                                       const QuernelQueue *queue,
                                       const QuernelArg *args,
                                       size_t arg_count,
                                       QuernelEvent *const *depends,
                                       size_t depend_count,
                                       QuernelEvent **event);

// What a look-up gives. It can be copied and kept, and needs no release.
typedef struct {
  // The element type of the first result, unless a parameter asks for another.
  QuernelDType result_dtype;
  // The function pointer.
  QuernelKernel kernel;
  // Its first argument.
  const QuernelEntry *entry;
} QuernelFunction;

// One byte, which is true unless it is zero.
#define QUERNEL_DTYPE_BOOL 1

#define QUERNEL_DTYPE_U8 2

#define QUERNEL_DTYPE_I8 3

#define QUERNEL_DTYPE_U16 4

#define QUERNEL_DTYPE_I16 5

#define QUERNEL_DTYPE_U32 6

#define QUERNEL_DTYPE_I32 7

#define QUERNEL_DTYPE_U64 8

#define QUERNEL_DTYPE_I64 9

#define QUERNEL_DTYPE_F16 10

#define QUERNEL_DTYPE_F32 11

#define QUERNEL_DTYPE_F64 12

// Two floats: the real part, then the imaginary one.
#define QUERNEL_DTYPE_C64 13

// Two doubles.
#define QUERNEL_DTYPE_C128 14

// Memory for both the host and commands.
#define QUERNEL_USM_SHARED 0

// The host's memory, which commands can reach.
#define QUERNEL_USM_HOST 1

// Memory for commands alone, which can be copied but not mapped.
#define QUERNEL_USM_DEVICE 2

#define QUERNEL_PRIORITY_NORMAL 0

#define QUERNEL_PRIORITY_LOW 1

#define QUERNEL_PRIORITY_HIGH 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *quernel_version(void);

// An input array, or with the name "out", where the first result goes.
QuernelArg quernel_arg_array(const char *name, const QuernelArray *array);

// An integer, or a flag as 0 or 1.
QuernelArg quernel_arg_integer(const char *name, int64_t value);

// A real number.
QuernelArg quernel_arg_real(const char *name, double value);

// A name, such as a metric's, or an element type as NumPy spells it: "float32".
QuernelArg quernel_arg_text(const char *name, const char *value);

// A list of integers, such as axes.
QuernelArg quernel_arg_integers(const char *name, const int64_t *values, size_t len);

// A list of real numbers, such as a range.
QuernelArg quernel_arg_reals(const char *name, const double *values, size_t len);

// A list of other parameters, such as the rows of a matrix. Their own names may be NULL.
QuernelArg quernel_arg_list(const char *name, const QuernelArg *items, size_t len);

// A new row-major array of zeros, in unified shared memory on the queue's device.
QuernelStatus quernel_array_new(const QuernelQueue *queue,
                                QuernelDType dtype,
                                size_t ndim,
                                const size_t *shape,
                                QuernelUsmType usm_type,
                                QuernelArray **array);

// An array over the caller's memory, with no copy.
//
// It takes all of the memory from the lowest element to the highest, which must last until every
// handle to it is released and every command on it has ended. While a command is pending, do not
// write what it uses or read what it writes. Queues order the commands on one array and its views,
// but not those on two wrappings of the same memory.
QuernelStatus quernel_array_wrap(const QuernelQueue *queue,
                                 const QuernelBuffer *buffer,
                                 QuernelArray **array);

// Another array over some of the memory of `array`: a slice, a transpose or a new shape.
//
// Its first element is `offset` elements from that of `array`. `strides` may be NULL for row-major.
QuernelStatus quernel_array_view(const QuernelArray *array,
                                 ptrdiff_t offset,
                                 size_t ndim,
                                 const size_t *shape,
                                 const ptrdiff_t *strides,
                                 QuernelArray **view);

// Describes an array. This never waits.
QuernelStatus quernel_array_info(const QuernelArray *array, QuernelArrayInfo *info);

// Waits for the writes to an array that have been submitted so far, and reports why if one failed.
QuernelStatus quernel_array_wait(const QuernelArray *array);

// Releases a handle, which may be NULL. The memory lasts while a view, event or command has it.
QuernelStatus quernel_array_release(QuernelArray *array);

// The bytes in one element, or 0 if `dtype` is not an element type.
size_t quernel_dtype_size(QuernelDType dtype);

// The device that `filter` names: a backend, a number or both, as in "cpu", "gpu:1" or "0".
//
// Counting up from "0" until the status is `QUERNEL_STATUS_UNKNOWN` lists every device.
QuernelStatus quernel_device_select(const char *filter, QuernelDevice **device);

// A CPU device with `threads` workers of its own.
QuernelStatus quernel_device_new_cpu(size_t threads, QuernelDevice **device);

// Describes a device.
QuernelStatus quernel_device_info(const QuernelDevice *device, QuernelDeviceInfo *info);

// Releases a handle, which may be NULL. The device lasts while its queues and arrays do.
QuernelStatus quernel_device_release(QuernelDevice *device);

// How far the command has come. This never waits.
QuernelStatus quernel_event_status(const QuernelEvent *event, QuernelEventStatus *status);

// Waits for the command to end, and reports why if it failed.
QuernelStatus quernel_event_wait(const QuernelEvent *event);

// As `quernel_event_wait`, for at most `seconds`. `complete` is false if the time ran out.
QuernelStatus quernel_event_wait_for(const QuernelEvent *event, double seconds, bool *complete);

// Asks the command to stop: it is skipped if it has not started, or else ends at its next chunk.
QuernelStatus quernel_event_cancel(const QuernelEvent *event);

// The number of the command's results.
QuernelStatus quernel_event_result_count(const QuernelEvent *event, size_t *count);

// A new handle to one of the command's results, which other calls can take at once.
//
// This waits only if the shape of a result depends on the values, as that of `bincount` does.
QuernelStatus quernel_event_result(const QuernelEvent *event, size_t index, QuernelArray **array);

// Releases a handle, which may be NULL. The command goes on.
QuernelStatus quernel_event_release(QuernelEvent *event);

// A new queue, which starts no thread. `options` may be NULL.
QuernelStatus quernel_queue_new(const QuernelDevice *device,
                                const QuernelQueueOptions *options,
                                QuernelQueue **queue);

// Waits for every command submitted so far, and reports the oldest failure that nobody has seen.
QuernelStatus quernel_queue_wait(const QuernelQueue *queue);

// Submits `task(context)`, to run on another thread once `depends` have all succeeded.
//
// It may block and submit, but must not throw, and its waits are refused. It never runs if it is
// cancelled or one of `depends` fails.
QuernelStatus quernel_queue_host_task(const QuernelQueue *queue,
                                      QuernelTask task,
                                      void *context,
                                      QuernelEvent *const *depends,
                                      size_t depend_count,
                                      QuernelEvent **event);

// Releases a handle, which may be NULL. The queue's commands go on.
QuernelStatus quernel_queue_release(QuernelQueue *queue);

// The name of function number `index`, in alphabetical order, or NULL past the last.
const char *quernel_function_name(size_t index);

// Finds a function for the device's backend, by its name and the types of its keyed inputs.
//
// Those are its first one or two inputs, less any that will be left out. An unknown name is
// `QUERNEL_STATUS_UNKNOWN`, and types that it does not take are `QUERNEL_STATUS_TYPE`.
QuernelStatus quernel_lookup(const QuernelDevice *device,
                             const char *name,
                             const QuernelDType *dtypes,
                             size_t dtype_count,
                             QuernelFunction *function);

// Looks a function up for the types of its arguments and the queue's backend, and calls it.
QuernelStatus quernel_submit(const char *name,
                             const QuernelQueue *queue,
                             const QuernelArg *args,
                             size_t arg_count,
                             QuernelEvent *const *depends,
                             size_t depend_count,
                             QuernelEvent **event);

// The message of this thread's last failure, or "". It lasts until the thread fails again or ends.
const char *quernel_last_error(void);

// Waits for pending writes, and copies the elements out in row-major order.
//
// `bytes` is the size of `data`, which must be exactly that of the elements.
QuernelStatus quernel_array_read(const QuernelArray *array, void *data, size_t bytes);

// Copies elements in row-major order into an array, after the commands pending on it, and waits.
//
// `bytes` is the size of `data`, which must be exactly that of the elements.
QuernelStatus quernel_array_write(const QuernelArray *array, const void *data, size_t bytes);

// Waits for pending commands, and lends an array's memory to the host with no copy.
//
// `data` receives the address of the element at index 0, and the array's strides lead to the
// others. It is valid until the mapping is released. Device memory cannot be mapped.
QuernelStatus quernel_array_map(const QuernelArray *array,
                                bool writable,
                                void **data,
                                QuernelMapping **mapping);

// Ends a mapping, which may be NULL.
QuernelStatus quernel_mapping_release(QuernelMapping *mapping);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* QUERNEL_H */
