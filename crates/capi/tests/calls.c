// Devices, arrays and every kind of argument give the right results.

#include "support.h"

static void devices_are_listed_and_described(void) {
    QuernelDevice *found;
    QuernelDeviceInfo info;
    OK(quernel_device_select("0", &found));
    OK(quernel_device_info(found, &info));
    CHECK(strlen(info.name) > 0 && strlen(info.backend) > 0);
    OK(quernel_device_release(found));
    FAILS(quernel_device_select("99", &found), UNKNOWN, "filter");

    OK(quernel_device_new_cpu(3, &found));
    OK(quernel_device_info(found, &info));
    CHECK(info.threads == 3 && strcmp(info.backend, "cpu") == 0);
    OK(quernel_device_release(found));
    CHECK(strcmp(quernel_version(), VERSION) == 0);
}

static void the_registry_gives_result_types(void) {
    QuernelFunction function, again;
    OK(quernel_lookup(device, "mean", (QuernelDType[]){QUERNEL_DTYPE_I32}, 1, &function));
    OK(quernel_lookup(device, "mean", (QuernelDType[]){QUERNEL_DTYPE_I32}, 1, &again));
    CHECK(function.result_dtype == QUERNEL_DTYPE_F64 && function.entry == again.entry);

    size_t count = 0, means = 0;
    for (const char *name; (name = quernel_function_name(count)); count++) {
        means += strcmp(name, "mean") == 0;
    }
    CHECK(means == 1 && count > 50);
}

static void each_element_type_is_the_one_that_c_means(void) {
    static const struct {
        QuernelDType dtype;
        const char *name;
        size_t size;
    } types[] = {
        {QUERNEL_DTYPE_BOOL, "bool", 1},     {QUERNEL_DTYPE_U8, "uint8", 1},
        {QUERNEL_DTYPE_I8, "int8", 1},       {QUERNEL_DTYPE_U16, "uint16", 2},
        {QUERNEL_DTYPE_I16, "int16", 2},     {QUERNEL_DTYPE_U32, "uint32", 4},
        {QUERNEL_DTYPE_I32, "int32", 4},     {QUERNEL_DTYPE_U64, "uint64", 8},
        {QUERNEL_DTYPE_I64, "int64", 8},     {QUERNEL_DTYPE_F16, "float16", 2},
        {QUERNEL_DTYPE_F32, "float32", 4},   {QUERNEL_DTYPE_F64, "float64", 8},
        {QUERNEL_DTYPE_C64, "complex64", 8}, {QUERNEL_DTYPE_C128, "complex128", 16},
    };
    QuernelArray *x = vector(QUERNEL_DTYPE_F64, 1, (double[]){1}), *result;
    for (size_t i = 0; i < COUNT(types); i++) {
        QuernelArrayInfo info;
        QuernelEvent *event = submit(
            "astype", ARGS(quernel_arg_array("x", x), quernel_arg_text("dtype", types[i].name)));
        OK(quernel_event_result(event, 0, &result));
        OK(quernel_array_info(result, &info));
        CHECK(info.dtype == types[i].dtype && quernel_dtype_size(info.dtype) == types[i].size);
        OK(quernel_array_release(result));
        OK(quernel_event_release(event));
    }
    OK(quernel_array_release(x));
}

static void each_kind_of_memory_starts_as_zeros_and_passes_to_results(void) {
    QuernelUsmType kinds[] = {QUERNEL_USM_HOST, QUERNEL_USM_SHARED, QUERNEL_USM_DEVICE};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        QuernelArray *x, *result;
        QuernelArrayInfo info;
        OK(quernel_array_new(queue, QUERNEL_DTYPE_F64, 2, (size_t[]){2, 2}, kinds[i], &x));
        HOLDS(x, double, 0, 0, 0, 0);
        OK(quernel_array_write(x, (double[]){1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3}, 4 * sizeof(double)));
        QuernelEvent *event = submit(
            "var", ARGS(quernel_arg_array("a", x), quernel_arg_integers("axis", (int64_t[]){0, -1}, 2)));
        OK(quernel_event_result(event, 0, &result));
        OK(quernel_array_info(result, &info));
        CHECK(info.usm_type == kinds[i] && info.ndim == 0 && info.len == 1);
        HOLDS(result, double, 1.25);
        OK(quernel_array_release(result));
        OK(quernel_event_release(event));
        OK(quernel_array_release(x));
    }
}

static void wrapped_memory_is_read_and_written_in_place_with_any_strides(void) {
    double table[12], means[3] = {-1, -1, -1};
    for (int i = 0; i < 12; i++) table[i] = i;
    QuernelBuffer reversed = {.data = &table[11], .dtype = QUERNEL_DTYPE_F64, .ndim = 2,
                              .shape = (size_t[]){3, 2}, .strides = (ptrdiff_t[]){-4, -2},
                              .read_only = true};
    QuernelBuffer ends = {.data = means, .dtype = QUERNEL_DTYPE_F64, .ndim = 1,
                          .shape = (size_t[]){2}, .strides = (ptrdiff_t[]){2}};
    QuernelArray *a, *out;
    OK(quernel_array_wrap(queue, &reversed, &a));
    OK(quernel_array_wrap(queue, &ends, &out));
    HOLDS(a, double, 11, 9, 7, 5, 3, 1);
    OK(quernel_event_release(submit("mean", ARGS(quernel_arg_array("a", a),
                                                 quernel_arg_integer("axis", 0),
                                                 quernel_arg_array("out", out)))));
    OK(quernel_array_wait(out));
    CHECK(means[0] == 7 && means[1] == -1 && means[2] == 5);
    OK(quernel_array_release(out));
    OK(quernel_array_release(a));
}

static void views_and_mappings_share_memory(void) {
    QuernelArray *x = vector(QUERNEL_DTYPE_I32, 6, (int32_t[]){0, 1, 2, 3, 4, 5}), *view;
    QuernelArrayInfo info;
    QuernelMapping *mapping;
    void *data;
    OK(quernel_array_view(x, 4, 2, (size_t[]){2, 2}, (ptrdiff_t[]){1, -3}, &view));
    OK(quernel_array_info(view, &info));
    CHECK(info.ndim == 2 && info.shape[1] == 2 && info.strides[1] == -3 && info.len == 4);
    HOLDS(view, int32_t, 4, 1, 5, 2);

    OK(quernel_array_map(view, true, &data, &mapping));
    ((int32_t *)data)[info.strides[1]] = 10;
    OK(quernel_mapping_release(mapping));
    HOLDS(x, int32_t, 0, 10, 2, 3, 4, 5);

    OK(quernel_array_write(view, (int32_t[]){-4, -1, -5, -2}, 4 * sizeof(int32_t)));
    OK(quernel_array_map(x, false, &data, &mapping));
    OK(quernel_array_release(view));
    OK(quernel_array_release(x));
    CHECK(memcmp(data, (int32_t[]){0, -1, -2, 3, -4, -5}, 6 * sizeof(int32_t)) == 0);
    OK(quernel_mapping_release(mapping));
}

static void copies_take_unaligned_bytes(void) {
    double words[3] = {0};
    char *odd = memcpy((char *)words + 1, (double[]){1, -2}, 2 * sizeof(double));
    QuernelArray *x = vector(QUERNEL_DTYPE_C128, 1, odd);
    HOLDS(x, double, 1, -2);
    OK(quernel_array_release(x));
}

static void empty_arrays_need_no_memory(void) {
    QuernelBuffer buffer = {.dtype = QUERNEL_DTYPE_I32, .ndim = 1, .shape = (size_t[]){0}};
    QuernelArray *empty;
    OK(quernel_array_wrap(queue, &buffer, &empty));
    OK(quernel_array_read(empty, NULL, 0));
    OK(quernel_array_write(empty, NULL, 0));
    QuernelEvent *event = submit("sum", ARGS(quernel_arg_array("a", empty)));
    GIVES(event, 0, int64_t, 0);
    OK(quernel_event_release(event));
    OK(quernel_array_release(empty));
}

static void calls_give_several_results_and_results_shaped_by_values(void) {
    QuernelArray *x = vector(QUERNEL_DTYPE_I32, 3, (int32_t[]){3, 0, 3});
    QuernelEvent *event = submit("bincount", ARGS(quernel_arg_array("x", x)));
    GIVES(event, 0, int64_t, 1, 0, 0, 2);
    OK(quernel_event_release(event));

    size_t count;
    event = submit("histogram", ARGS(quernel_arg_array("a", x), quernel_arg_integer("bins", 2),
                                     quernel_arg_reals("range", (double[]){0, 4}, 2)));
    OK(quernel_event_result_count(event, &count));
    CHECK(count == 2);
    GIVES(event, 0, int64_t, 1, 2);
    GIVES(event, 1, double, 0, 2, 4);
    OK(quernel_event_release(event));
    OK(quernel_array_release(x));
}

static void a_keyed_input_can_be_left_out(void) {
    QuernelArray *flat = vector(QUERNEL_DTYPE_F32, 6, (float[]){0, 0, 3, 4, 3, 0}), *data;
    OK(quernel_array_view(flat, 0, 2, (size_t[]){3, 2}, NULL, &data));
    QuernelEvent *event =
        submit("knn", ARGS(quernel_arg_array("data", data), quernel_arg_integer("k", 1),
                           quernel_arg_text("metric", "minkowski"), quernel_arg_real("p", 1)));
    GIVES(event, 0, float, 3, 4, 3);
    GIVES(event, 1, int64_t, 2, 2, 0);
    OK(quernel_event_release(event));
    OK(quernel_array_release(data));
    OK(quernel_array_release(flat));
}

static void a_sparse_matrix_is_three_arrays_and_a_list(void) {
    QuernelArray *values = vector(QUERNEL_DTYPE_F64, 2, (double[]){3, 4});
    QuernelArray *indices = vector(QUERNEL_DTYPE_I32, 2, (int32_t[]){0, 2});
    QuernelArray *indptr = vector(QUERNEL_DTYPE_I32, 3, (int32_t[]){0, 1, 2});
    QuernelArg form[] = {quernel_arg_text(NULL, "csr"), quernel_arg_integer(NULL, 2),
                         quernel_arg_integer(NULL, 3)};
    QuernelEvent *event = submit(
        "sparse_pdist", ARGS(quernel_arg_array("x", values), quernel_arg_array("x_indices", indices),
                             quernel_arg_array("x_indptr", indptr), quernel_arg_list("x_form", form, 3)));
    GIVES(event, 0, double, 5);
    OK(quernel_event_release(event));
    OK(quernel_array_release(indptr));
    OK(quernel_array_release(indices));
    OK(quernel_array_release(values));
}

int main(void) {
    start();
    devices_are_listed_and_described();
    the_registry_gives_result_types();
    each_element_type_is_the_one_that_c_means();
    each_kind_of_memory_starts_as_zeros_and_passes_to_results();
    wrapped_memory_is_read_and_written_in_place_with_any_strides();
    views_and_mappings_share_memory();
    copies_take_unaligned_bytes();
    empty_arrays_need_no_memory();
    calls_give_several_results_and_results_shaped_by_values();
    a_keyed_input_can_be_left_out();
    a_sparse_matrix_is_three_arrays_and_a_list();
    finish();
}
