// Union-find without locks, in which every root is the smallest member of its set. See union_find.py.
//
// A parent is only ever replaced by a smaller member of the same set. So a stale read merely lengthens a
// walk, and the final roots do not depend on how the threads were scheduled.

__device__ inline int root(int* parents, int node) {
    const volatile int* changing = parents;
    for (int parent; (parent = changing[node]) != node; node = parent) {
        const int grandparent = changing[parent];
        if (grandparent != parent) atomicMin(parents + node, grandparent);
    }
    return node;
}

extern "C" __global__ void join_edges(long long count, const int* heads, const int* tails, int* parents) {
    const long long edge = thread_item();
    if (edge >= count) return;
    int head = root(parents, heads[edge]), tail = root(parents, tails[edge]);
    while (head != tail) {
        const int low = min(head, tail), high = max(head, tail);
        const int parent = atomicCAS(parents + high, high, low);
        if (parent == high) return;
        head = root(parents, parent);  // another thread linked `high` first
        tail = low;
    }
}

extern "C" __global__ void find_roots(long long count, int* parents, int* roots) {
    const long long node = thread_item();
    if (node >= count) return;
    roots[node] = root(parents, (int)node);
}
