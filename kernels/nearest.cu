// Exact nearest neighbours in a tree of boxes. See nearest.py for the tree and the keys.
//
// A warp serves one query. Its lanes measure a node's children together, and hold the best keys in
// sorted order, one each. More than 32 neighbours take one walk per 32, so any k fits in registers.

constexpr int WARPS = 4;
constexpr int LEVELS = 8;  // each level has a sixteenth of the nodes below it, and ids are int32
constexpr long long NO_KEY = 0x7fffffffffffffffLL;

struct Tree {
    const double *points, *lower, *upper;
    const int* links;
    int leaves, root;
};

__device__ inline long long sort_key(double squared, int position) {
    return (long long)__float_as_int((float)squared) << 32 | position;
}

__device__ inline long long point_key(const double* query, const Tree& tree, int position) {
    double squared = 0.0;
#pragma unroll
    for (int axis = 0; axis < DIM; ++axis) {
        const double step = query[axis] - tree.points[(long long)position * DIM + axis];
        squared += step * step;
    }
    return sort_key(squared, position);
}

// A key that no point of the node undercuts.
__device__ inline long long box_key(const double* query, const Tree& tree, long long node) {
    double squared = 0.0;
#pragma unroll
    for (int axis = 0; axis < DIM; ++axis) {
        const double low = tree.lower[node * DIM + axis], high = tree.upper[node * DIM + axis];
        const double step = query[axis] - fmin(fmax(query[axis], low), high);
        squared += step * step;
    }
    return sort_key(squared, tree.links[3 * node + 2]);
}

// The lane with the nearest of the keys below `limit`, or -1. Siblings are in order of position, so the
// first lane at the least distance has the least key.
__device__ inline int nearest_lane(long long key, long long limit) {
    if (!__any_sync(ALL_LANES, key < limit)) return -1;
    const int distance = (int)(key >> 32);
    int least = distance;
    for (int step = WARP / 2; step > 0; step /= 2) least = min(least, __shfl_xor_sync(ALL_LANES, least, step));
    return __ffs(__ballot_sync(ALL_LANES, distance == least)) - 1;
}

// Insert the keys of the lanes in `offers` into the sorted keys that the lanes hold.
__device__ inline long long insert(long long held, long long key, unsigned offers) {
    for (; offers; offers &= offers - 1) {
        const long long offer = __shfl_sync(ALL_LANES, key, __ffs(offers) - 1);
        const long long before = __shfl_up_sync(ALL_LANES, held, 1);
        if (offer < held) held = lane_index() > 0 && offer < before ? before : offer;
    }
    return held;
}

// The least `wanted` keys between `after` and `bound`, one per lane. `waiting[level][lane]` holds the key of a child not
// yet visited. A lane touches only its own column, so no barrier is needed.
__device__ inline long long walk(
    const double* query, const Tree& tree, long long after, long long bound, int wanted,
    long long (*waiting)[WARP]) {
    const int lane = lane_index();
    long long held = NO_KEY, limit = bound, node = tree.root;
    int level = -1;
    int first_child = 0;  // lane i keeps that of level i
    while (true) {
        const int start = tree.links[3 * node], children = tree.links[3 * node + 1] - start;
        if (node >= tree.leaves) {
            waiting[++level][lane] = lane < children ? box_key(query, tree, start + lane) : NO_KEY;
            if (lane == level) first_child = start;
        } else {
            const long long key = lane < children ? point_key(query, tree, start + lane) : NO_KEY;
            held = insert(held, key, __ballot_sync(ALL_LANES, key > after && key < limit));
            limit = min(bound, __shfl_sync(ALL_LANES, held, wanted - 1));
        }
        int next = -1;
        while (level >= 0 && (next = nearest_lane(waiting[level][lane], limit)) < 0) --level;
        if (level < 0) return held;
        if (lane == next) waiting[level][lane] = NO_KEY;
        node = __shfl_sync(ALL_LANES, first_child, level) + next;
    }
}

extern "C" __global__ void __launch_bounds__(128, 4) nearest_in_tree(
    long long count, const double* __restrict__ queries, const double* __restrict__ points,
    const double* __restrict__ lower, const double* __restrict__ upper, const int* __restrict__ links,
    int leaves, int root, const int* __restrict__ order, bool has_order, double within, double absent,
    bool only_missing, int k, int* ids, float* __restrict__ squared, bool has_squared) {
    __shared__ long long waiting[WARPS][LEVELS][WARP];
    const long long item = warp_item();
    if (item >= count) return;
    if (only_missing && __any_sync(ALL_LANES, lane_index() == 0 && ids[item * k] >= 0)) return;
    const Tree tree = {points, lower, upper, links, leaves, root};
    double query[DIM];
#pragma unroll
    for (int axis = 0; axis < DIM; ++axis) query[axis] = queries[item * DIM + axis];

    const long long bound = query[DIM - 1] == absent ? 0 : sort_key(within, 0x7fffffff);
    long long after = -1;
    for (int done = 0; done < k; done += WARP) {
        const int wanted = min(WARP, k - done);
        const long long key = walk(query, tree, after, bound, wanted, waiting[warp_index()]);
        if (lane_index() < wanted) {
            const long long slot = item * k + done + lane_index();
            ids[slot] = key == NO_KEY ? -1 : has_order ? order[(int)key] : (int)key;
            if (has_squared) squared[slot] = key == NO_KEY ? infinity() : __int_as_float((int)(key >> 32));
        }
        after = __shfl_sync(ALL_LANES, key, wanted - 1);
    }
}
