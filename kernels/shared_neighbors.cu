// How far two neighbours agree on their other neighbours. The twin of shared_neighbors.py.

extern "C" __global__ void compare_lists(long long count, const int* ids, int k, int* back_ranks, int* shared) {
    const long long entry = thread_item();
    if (entry >= count) return;
    const long long point = entry / k, neighbor = ids[entry];
    int back_rank = k, common = 0;
    for (int place = 0; place < k; ++place) {
        const int theirs = ids[neighbor * k + place];
        if (theirs == point) back_rank = place;
        for (int own = 0; own < k; ++own) common += ids[point * k + own] == theirs;
    }
    back_ranks[entry] = back_rank;
    shared[entry] = common;
}
