// The straight-path test. See paths.py for the arguments.
//
// A block serves one point and its warps share out the pairs. Lane i answers for neighbours i, i + 32, ...
// as the bits of a word, so the frontier of a pair's search lives in registers.

constexpr int WARPS = 4;
constexpr int MAX_WIDTH = 1536;  // holds the largest neighbourhood, and needs under 64 bits per lane

struct Neighborhood {
    const double* table;
    int depth, width, is_gram;
    const double* lengths;  // squared, from the point
    const float* hops;

    __device__ double inner(int a, int b) const {
        if (is_gram) return table[a * width + b];
        double total = 0.0;
#pragma unroll 1  // the depth is mostly 3, and unrolling costs the registers that occupancy needs
        for (int axis = 0; axis < depth; ++axis) total += table[axis * width + a] * table[axis * width + b];
        return total;
    }
};

// Whether a step is in the cone, given its inner product with the chord and its squared length.
__device__ inline bool follows_chord(double advance, double squared, double slope) {
    return advance > 0.0 && advance * advance > slope * squared;
}

// This lane's stops: the end, and the neighbours inside the cone at the start and its mirror at the end.
__device__ inline unsigned long long possible_stops(const Neighborhood& around, int end, double slope) {
    const double chord = around.lengths[end];
    unsigned long long stops = 0;
    for (int stop = lane_index(); stop <= end; stop += WARP) {
        const double along = around.inner(end, stop), length = around.lengths[stop];
        const bool in_cones = follows_chord(along, length, slope) &&
                              follows_chord(chord - along, chord + length - 2.0 * along, slope);
        if (in_cones || stop == end) stops |= 1ULL << (stop / WARP);
    }
    return stops;
}

__device__ inline int first_stop(unsigned long long stops) { return (__ffsll(stops) - 1) * WARP + lane_index(); }

__device__ inline bool has_straight_path(const Neighborhood& around, int end, double squared_cosine) {
    const double slope = squared_cosine * around.lengths[end];
    unsigned long long unreached = possible_stops(around, end, slope), frontier = 0;
    for (int here = 0;;) {
        const double along = around.inner(end, here);
        bool arrived = false;
        for (unsigned long long left = unreached; left; left &= left - 1) {
            const int there = first_stop(left);
            const double squared = around.lengths[here] + around.lengths[there] - 2.0 * around.inner(here, there);
            if (squared <= fmaxf(around.hops[here], around.hops[there]) &&
                follows_chord(around.inner(end, there) - along, squared, slope)) {
                arrived |= there == end;
                frontier |= 1ULL << (there / WARP);
            }
        }
        if (__any_sync(ALL_LANES, arrived)) return true;
        unreached &= ~frontier;
        const int owner = __ffs(__ballot_sync(ALL_LANES, frontier != 0)) - 1;
        if (owner < 0) return false;
        here = __shfl_sync(ALL_LANES, first_stop(frontier), owner);
        if (lane_index() == owner) frontier &= frontier - 1;
    }
}

extern "C" __global__ void __launch_bounds__(128, 8) straight_paths(
    long long count, const double* __restrict__ tables, int depth, int width, int is_gram,
    const float* __restrict__ hops, double squared_cosine, bool* pairs) {
    __shared__ double lengths[MAX_WIDTH];
    __shared__ bool wanted[MAX_WIDTH];
    const long long point = block_item();
    if (point >= count) return;
    const Neighborhood around = {tables + point * depth * width, depth, width, is_gram, lengths, hops + point * width};
    bool has_pairs = false;  // every warp looks for itself, so all agree
    for (int stop = lane_index(); stop < width; stop += WARP) has_pairs |= pairs[point * width + stop];
    if (!__any_sync(ALL_LANES, has_pairs)) return;
    for (int stop = threadIdx.x; stop < width; stop += blockDim.x) {
        lengths[stop] = around.inner(stop, stop);
        wanted[stop] = pairs[point * width + stop];
    }
    __syncthreads();  // every warp reads all of both, and `pairs` is overwritten from here on

    for (int end = warp_index(); end < width; end += WARPS) {
        if (!wanted[end]) continue;
        const bool joined = has_straight_path(around, end, squared_cosine);
        if (lane_index() == 0) pairs[point * width + end] = joined;
    }
}
