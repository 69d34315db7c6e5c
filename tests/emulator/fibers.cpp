// Always built without instrumentation, so that the sanitizers see the kernel's accesses and none of ours.
#include "fibers.h"

#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#ifdef THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define TSAN(call) call
// CUDA treats a volatile access as a relaxed atomic one, so it cannot race.
#define IGNORE_VOLATILE(bytes)                           \
    extern "C" void __tsan_volatile_read##bytes(void*) {} \
    extern "C" void __tsan_volatile_write##bytes(void*) {}
IGNORE_VOLATILE(1) IGNORE_VOLATILE(2) IGNORE_VOLATILE(4) IGNORE_VOLATILE(8)
#else
#define TSAN(call)
#endif

namespace fibers {
namespace {

constexpr unsigned WARP = 32, MAX_BLOCK = 1024;
constexpr size_t STACK_BYTES = 1 << 18;

struct Fiber {
    void* resume_point[5];
    ucontext_t first_entry;
    void* sanitizer_state;
    bool started, done;
    const unsigned* waits_for;  // the phase of the gate it stands at
    unsigned waits_in;
};

// Early lanes may reach the next call before late ones have read this one's values, hence two of each.
struct Gate {
    unsigned arrived, phase, votes[2];
    int line;
    unsigned long long values[2][WARP];
    char fence[2];
};

Fiber threads[MAX_BLOCK], scheduler;
Gate block_gate, warp_gates[MAX_BLOCK / WARP];
unsigned current, current_block, threads_in_block, blocks_in_grid;
int last_line;
char block_start, block_end;  // addresses that ThreadSanitizer synchronises on
Kernel kernel;
const unsigned long long* arguments;

[[noreturn]] void fail(const char* what, int line) {
    fprintf(stderr, "%s at line %d, in thread %u of block %u\n", what, line, current, current_block);
    _Exit(1);
}

// The built-in jumps make no system call, unlike swapcontext, and the sanitizers do not intercept them.
[[gnu::noinline]] void resume(Fiber& fiber) {
    TSAN(__tsan_switch_to_fiber(fiber.sanitizer_state, __tsan_switch_to_fiber_no_sync));
    if (fiber.started) __builtin_longjmp(fiber.resume_point, 1);
    fiber.started = true;
    setcontext(&fiber.first_entry);
}

[[gnu::noinline]] void jump(Fiber& from, Fiber& to) {
    if (!__builtin_setjmp(from.resume_point)) resume(to);
}

bool can_run(const Fiber& fiber) {
    return !fiber.done && !(fiber.waits_for && *fiber.waits_for == fiber.waits_in);
}

// Straight to the warp's next lane where possible, which halves the jumps.
Fiber& successor() {
    const unsigned next = current % WARP == WARP - 1 ? current - (WARP - 1) : current + 1;
    return can_run(threads[next]) ? threads[current = next] : scheduler;
}

void run_thread() {
    for (;;) {
        TSAN(__tsan_acquire(&block_start));
        kernel(arguments);
        TSAN(__tsan_release(&block_end));
        threads[current].done = true;
        jump(threads[current], scheduler);
    }
}

void create(Fiber& fiber) {
    getcontext(&fiber.first_entry);
    fiber.first_entry.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&fiber.first_entry, run_thread, 0);
    TSAN(fiber.sanitizer_state = __tsan_create_fiber(0));
}

[[gnu::always_inline]] inline void meet(Gate& gate, unsigned size, bool orders_memory, int line) {
    if (gate.arrived && gate.line != line) fail("divergent barrier or warp call", line);
    Fiber& self = threads[current];
    gate.line = last_line = line;
    self.waits_for = &gate.phase, self.waits_in = gate.phase;
    TSAN(if (orders_memory) __tsan_release(&gate.fence[self.waits_in & 1]));
    if (++gate.arrived == size) gate.arrived = 0, ++gate.phase;
    jump(self, successor());
    self.waits_for = nullptr;
    TSAN(if (orders_memory) __tsan_acquire(&gate.fence[self.waits_in & 1]));
}

Gate& warp_gate(unsigned mask, int line) {
    if (mask != ~0u) fail("partial warp mask", line);
    return warp_gates[current / WARP];
}

// Runs a warp until all its threads wait or have returned, and says whether any of them moved.
bool run_warp(unsigned first) {
    bool moved = false;
    for (bool moving = true; moving; moved |= moving) {
        moving = false;
        for (unsigned thread = first; thread < first + WARP; ++thread) {
            if (!can_run(threads[thread])) continue;
            jump(scheduler, threads[current = thread]);
            moving = true;
        }
    }
    return moved;
}

}  // namespace

void run_block(Kernel entry, const unsigned long long* words, unsigned block, unsigned grid_size,
               unsigned block_size) {
    kernel = entry, arguments = words;
    current_block = block, blocks_in_grid = grid_size, threads_in_block = block_size;
    scheduler.started = true;
    TSAN(scheduler.sanitizer_state = __tsan_get_current_fiber());
    for (Fiber* fiber = threads; fiber < threads + block_size; ++fiber) {
        if (!fiber->started) create(*fiber);
        fiber->done = false;
    }
    TSAN(__tsan_release(&block_start));
    for (bool moved = true; moved;) {
        moved = false;
        for (unsigned first = 0; first < block_size; first += WARP) moved |= run_warp(first);
    }
    for (current = 0; current < block_size; ++current)
        if (!threads[current].done) fail("deadlock: some threads never reach the call", last_line);
    TSAN(__tsan_acquire(&block_end));
}

unsigned thread() { return current; }
unsigned block() { return current_block; }
unsigned block_size() { return threads_in_block; }
unsigned grid_size() { return blocks_in_grid; }

void out_of_bounds(long long index, long long length) {
    fprintf(stderr, "index %lld is out of bounds for length %lld\n", index, length);
    _Exit(1);
}

void yield() { jump(threads[current], scheduler); }

void sync_block(int line) { meet(block_gate, threads_in_block, true, line); }
void sync_warp(unsigned mask, int line) { meet(warp_gate(mask, line), WARP, true, line); }

unsigned ballot(unsigned mask, bool vote, int line) {
    Gate& gate = warp_gate(mask, line);
    unsigned& votes = gate.votes[gate.phase & 1];
    votes = (gate.arrived ? votes : 0) | unsigned(vote) << current % WARP;
    meet(gate, WARP, false, line);
    return votes;
}

unsigned long long shuffle(unsigned mask, unsigned long long value, int source, int line) {
    Gate& gate = warp_gate(mask, line);
    unsigned long long* values = gate.values[gate.phase & 1];
    values[current % WARP] = value;
    meet(gate, WARP, false, line);
    return values[source];
}

}  // namespace fibers
