// Runs a 1-D CUDA grid on one OS thread. Each CUDA thread is a fiber, which yields where threads interact.
#pragma once

namespace fibers {

struct Index {
    unsigned x;
};
using Kernel = void (*)(const unsigned long long* arguments);

void run_block(Kernel kernel, const unsigned long long* arguments, unsigned block, unsigned grid_size,
               unsigned block_size);

unsigned thread();
unsigned block();
unsigned block_size();
unsigned grid_size();

[[noreturn]] void out_of_bounds(long long index, long long length);
void end_phase(long long chunks);
void begin_chunk();
void yield();

// Only these two order memory. Ballots and shuffles do not, here or on a GPU.
void sync_block(int line);
void sync_warp(unsigned mask, int line);

unsigned ballot(unsigned mask, bool vote, int line);
unsigned long long shuffle(unsigned mask, unsigned long long value, int source, int line);

}  // namespace fibers
