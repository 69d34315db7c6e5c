// How a program's phases are shared out among blocks. sharing.py does the same for the CPU.
//
// Phases are cut into chunks, which are numbered through the whole launch. A block draws the next number,
// and starts on that chunk once all those of earlier phases are done. Only a running block can hold a
// number, so no block ever waits for one that has yet to start, however few of them fit on the device.
//
// A display's watchdog kills long launches. There SHIFT is defined, as a number of clock cycles. The first
// block to outlast it sets RESTING to the end of its phase. Then no block draws, and chunks of later phases
// are dropped. Those done are the first DONE, so a new launch from DRAWN = DONE passes them and goes on.
#pragma once

// The emulator counts phases, and what each thread reads in a chunk.
#ifndef ON_PHASE_END
#define ON_PHASE_END(chunks)
#define ON_CHUNK()
#endif

// Cards before Volta cannot sleep.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define __nanosleep(nanoseconds)
#endif

// For profiles, TIMED is where the counters go on with the items and the clock cycles of each phase, for up
// to TIMED_PHASES. The block with the first chunk notes them, since each multiprocessor has its own clock.

constexpr int CHUNKS_PER_BLOCK = 2;
#ifdef SHIFT
constexpr bool HAS_SHIFTS = true;
#else
constexpr bool HAS_SHIFTS = false;
#endif

struct Team {
    // The counters start as zeros. From ASKED on is the last round that each loop has asked for.
    enum { DRAWN, DONE, FINISHED, RESTING, ASKED };
    volatile long long* counters;
    long long chunk, passed = 0;  // the one that this block holds, and those of the phases behind it
    int loop = 0, round = 0;
#ifdef SHIFT
    long long began = clock64();
#endif

#ifdef TIMED
    long long last_end = clock64();
    int timed = 0;
    bool is_timer = false;
#endif

    __device__ void note_time(long long items) {
#ifdef TIMED
        if (!is_timer || threadIdx.x != 0 || timed == TIMED_PHASES) return;
        counters[TIMED + 2 * timed] = items, counters[TIMED + 2 * timed + 1] = clock64() - last_end;
        last_end = clock64(), ++timed;
#endif
    }

    __device__ explicit Team(long long* given) : counters(given) {
        draw(false);
#ifdef TIMED
        is_timer = chunk == 0;
#endif
    }

    __device__ long long count(int which) {
        return atomicAdd((unsigned long long*)(counters + which), 1ULL);
    }

    // Only a block that has worked calls a rest, so every launch gets something done.
    __device__ void rest_if_late(long long end) {
#ifdef SHIFT
        if (threadIdx.x == 0 && clock64() - began > SHIFT) counters[RESTING] = end;
#endif
    }

    __device__ bool is_resting() const { return HAS_SHIFTS && chunk < 0; }

    __device__ void draw(bool has_worked) {
        __shared__ long long drawn;
        __syncthreads();  // the block's writes are made, and everyone has read the last number
        if (threadIdx.x == 0) {
            __threadfence();
            if (has_worked) count(DONE);
            drawn = (!has_worked && counters[FINISHED]) || (HAS_SHIFTS && counters[RESTING]) ? -1 : count(DRAWN);
        }
        __syncthreads();
        chunk = drawn;
    }

    __device__ void wait_for(long long chunks) {
        if (threadIdx.x == 0) {
            while (counters[DONE] < chunks) __nanosleep(64);
            __threadfence();
        }
        __syncthreads();  // passes the fence on to the block's other threads
        passed = chunks;
        // A rest within these chunks was called before they were done, so all threads get the same answer.
        if (HAS_SHIFTS && counters[RESTING] && counters[RESTING] <= chunks) chunk = -1;
    }

    // A block that found no room until the others left need not pass through every phase.
    __device__ bool is_too_late() const { return chunk < 0; }

    __device__ void finish() {
        if (threadIdx.x == 0 && !is_resting()) counters[FINISHED] = 1;
    }
};

struct Phase {
    Team& team;
    long long count, span, end, start = 0, stop = 0;

    __device__ Phase(Team& given, long long items) : team(given), count(items) {
        const long long widest = (long long)BLOCK * CHUNKS_PER_BLOCK * gridDim.x;
        span = HAS_SHIFTS ? BLOCK : BLOCK * (count / widest + 1);
        end = team.passed + (count + span - 1) / span;
    }

    // Whether the block has a chunk of this phase to do. If not, the phase is over when this returns.
    __device__ bool claim() {
        if (stop) team.rest_if_late(end), team.draw(true);
        if (team.is_resting()) return false;
        if (team.chunk >= end) {
            team.wait_for(end);
            team.note_time(count);
            ON_PHASE_END(end);
            return false;
        }
        ON_CHUNK();
        start = (team.chunk - team.passed) * span;
        stop = start + span < count ? start + span : count;
        return true;
    }
};

// Once a round is over, whether it asked for another never changes. So every block gets the same answer.
__device__ inline bool another_round(Team& team) {
    if (team.is_resting()) return false;
    if (team.round <= team.counters[Team::ASKED + team.loop]) return ++team.round, true;
    return ++team.loop, team.round = 0, false;
}

__device__ inline void again(Team& team) { team.counters[Team::ASKED + team.loop] = team.round; }
