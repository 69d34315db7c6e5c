// Nearest neighbours in many dimensions. See sweeps.py for the arguments.
//
// A warp serves one query, and each lane measures a candidate. Few of those get among the best, so the
// sorted keys stay in memory, where any k fits.

constexpr int WIDTH = 16;  // points to a block
constexpr long long NO_KEY = 0x7fffffffffffffffLL;

__device__ inline void clear(long long* best, int k) {
    for (int rank = lane_index(); rank < k; rank += WARP) best[rank] = NO_KEY;
    __syncwarp(ALL_LANES);
}

// Insert each lane's key if it is below the last of the best, `limit`. Returns the new limit.
__device__ inline long long insert(long long* best, int k, long long key, long long limit) {
    for (unsigned offers; (offers = __ballot_sync(ALL_LANES, key < limit));) {
        const int owner = __ffs(offers) - 1;
        const long long offer = __shfl_sync(ALL_LANES, key, owner);
        if (lane_index() == owner) key = NO_KEY;
        for (int top = k - 1; top >= 0; top -= WARP) {  // downwards, so that each key is read before it moves
            const int rank = top - lane_index();
            const bool moves = rank >= 0 && offer < best[rank];
            const long long moved = moves && rank > 0 ? max(best[rank - 1], offer) : offer;
            __syncwarp(ALL_LANES);
            if (moves) best[rank] = moved;
            __syncwarp(ALL_LANES);
            if (top == k - 1) limit = __shfl_sync(ALL_LANES, moved, 0);
            if (!__all_sync(ALL_LANES, moves)) break;
        }
    }
    return limit;
}

extern "C" __global__ void __launch_bounds__(128, 8) nearest_in_cells(
    long long count, const real* __restrict__ queries, int dim, const real* __restrict__ blocks,
    const int* __restrict__ members, const int* __restrict__ starts, const int* __restrict__ probes,
    int probed, int k, long long* keys) {
    const long long item = warp_item();
    if (item >= count) return;
    const real* query = queries + item * dim;
    long long *best = keys + item * k, limit = NO_KEY;
    clear(best, k);
    for (int probe = 0; probe < probed; ++probe) {
        const int cell = probes[item * probed + probe];
        const long long stop = (long long)starts[cell + 1] * WIDTH;
        for (long long first = (long long)starts[cell] * WIDTH; first < stop; first += WARP) {
            const long long slot = first + lane_index();
            long long key = NO_KEY;
            if (slot < stop && members[slot] >= 0) {
                const real* column = blocks + slot / WIDTH * dim * WIDTH + slot % WIDTH;
                real squared = 0;
#pragma unroll 8
                for (int axis = 0; axis < dim; ++axis) {
                    const real step = column[axis * WIDTH] - query[axis];
                    squared = fma(step, step, squared);
                }
                key = (long long)__float_as_int((float)squared) << 32 | members[slot];
            }
            limit = insert(best, k, key, limit);
        }
    }
}

extern "C" __global__ void __launch_bounds__(128, 8) least_in_rows(
    long long count, const long long* __restrict__ scores, int words, int k, long long* keys) {
    const long long item = warp_item();
    if (item >= count) return;
    long long *best = keys + item * k, limit = NO_KEY;
    clear(best, k);
    for (int first = 0; first < words; first += WARP) {
        const int at = first + lane_index();
        const long long word = at < words ? scores[item * words + at] : 0;
#pragma unroll 1
        for (int part = 0; part < 4; ++part) {
            const long long bits = word >> 16 * part & 0xFFFF;
            limit = insert(best, k, at < words ? (bits >> 15 ? 0 : bits) << 32 | (4LL * at + part) : NO_KEY, limit);
        }
    }
}
