// The queue-* cases on oneTBB.

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_group.h>

#include <deque>
#include <string>

#include "queues.hpp"

namespace flow = tbb::flow;

// A grid of nodes, each after its left and upper neighbours. One row is a chain.
struct Grid {
    flow::graph graph;
    std::deque<flow::continue_node<flow::continue_msg>> nodes;

    Grid(int rows, int columns) {
        for (int i = 0; i < rows * columns; ++i) {
            nodes.emplace_back(graph, [](const flow::continue_msg&) { nothing(); });
            if (i % columns > 0) flow::make_edge(nodes[i - 1], nodes[i]);
            if (i >= columns) flow::make_edge(nodes[i - columns], nodes[i]);
        }
    }

    void run() {
        nodes.front().try_put({});
        graph.wait_for_all();
    }
};

int main(int, char** arguments) {
    const std::string name = arguments[1] ? arguments[1] : "";
    tbb::task_group group;
    if (name == "queue-run") {
        return report(1, [&] {
            group.run([] { nothing(); });
            group.wait();
        });
    }
    if (name == "queue-independent") {
        return report(COMMANDS, [&] {
            for (int i = 0; i < COMMANDS; ++i) group.run([] { nothing(); });
            group.wait();
        });
    }
    if (name == "queue-chain") return report(COMMANDS, [] { Grid(1, COMMANDS).run(); });
    if (name == "queue-wavefront") return report(SIDE * SIDE, [] { Grid(SIDE, SIDE).run(); });
    if (name == "queue-replay") {
        Grid grid(SIDE, SIDE);
        return report(SIDE * SIDE, [&] { grid.run(); });
    }
    if (name == "queue-for") {
        std::vector<float> x(ITEMS, 1), y(ITEMS);
        return report(1, [&] {
            tbb::parallel_for(tbb::blocked_range<int>(0, ITEMS), [&](const auto& range) {
                for (int i = range.begin(); i < range.end(); ++i) y[i] += 0.5f * x[i];
            });
        });
    }
    std::fprintf(stderr, "no such case: %s\n", name.c_str());
    return 1;
}
