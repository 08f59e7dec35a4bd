// The queue-* cases on OpenMP's tasks.

#include <string>

#include "queues.hpp"

// Times `submit` and the wait for its tasks, inside one parallel region.
template <class Submit>
int report_tasks(int commands, Submit submit) {
#pragma omp parallel
#pragma omp single
    report(commands, [&] {
        submit();
#pragma omp taskwait
    });
    return 0;
}

int main(int, char** arguments) {
    const std::string name = arguments[1] ? arguments[1] : "";
    std::vector<char> storage((SIDE + 1) * (SIDE + 1));
    char* cells = storage.data();
    if (name == "queue-chain") {
        return report_tasks(COMMANDS, [=] {
            for (int i = 0; i < COMMANDS; ++i) {
#pragma omp task depend(inout : cells[0])
                nothing();
            }
        });
    }
    if (name == "queue-wavefront") {
        return report_tasks(SIDE * SIDE, [=] {
            for (int row = 1; row <= SIDE; ++row) {
                for (int at = row * (SIDE + 1) + 1; at < (row + 1) * (SIDE + 1); ++at) {
#pragma omp task depend(in : cells[at - 1], cells[at - SIDE - 1]) depend(out : cells[at])
                    nothing();
                }
            }
        });
    }
    if (name == "queue-for") {
        std::vector<float> x(ITEMS, 1), y(ITEMS);
        return report(1, [&] {
#pragma omp parallel for
            for (int i = 0; i < ITEMS; ++i) y[i] += 0.5f * x[i];
        });
    }
    std::fprintf(stderr, "no such case: %s\n", name.c_str());
    return 1;
}
