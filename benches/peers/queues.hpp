// What the C++ peers of the queue-* cases share: the sizes, and benches/src/timing.rs's method.

#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

constexpr int COMMANDS = 100000;
constexpr int SIDE = 316;
constexpr int ITEMS = 4096;

// Prints the median time of `call` over a second, divided among `commands`.
template <class Call>
int report(int commands, Call call) {
    constexpr double BUDGET = 1.0, BATCH = 1e-3, WARM_UP_SHARE = 0.25;
    auto time = [&](int calls) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < calls; ++i) call();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    int calls = 1;
    for (double last = time(calls), spent = last; spent < WARM_UP_SHARE * BUDGET; spent += last) {
        if (last < BATCH / 2) calls *= 2;
        last = time(calls);
    }
    std::vector<double> batches;
    for (double spent = 0; batches.size() < 3 || spent < BUDGET; spent += batches.back()) {
        batches.push_back(time(calls));
    }
    std::sort(batches.begin(), batches.end());
    std::printf("%g\n", batches[batches.size() / 2] / calls / commands);
    return 0;
}

// An empty body that the compiler must keep.
inline void nothing() { asm volatile(""); }
