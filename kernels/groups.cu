// Sums over groups, in a fixed order so that results repeat. The twin of groups.py.

// Adjacent threads take adjacent columns of one group.
extern "C" __global__ void group_sums(long long count, const long long* offsets, const int* order,
                                      const real* values, int width, double* sums) {
    const long long item = thread_item();
    if (item >= count) return;
    const long long group = item / width, column = item % width;
    double total = 0;
    for (long long at = offsets[group]; at < offsets[group + 1]; ++at)
        total += values[(long long)order[at] * width + column];
    sums[item] = total;
}

extern "C" __global__ void group_samples(long long count, const long long* offsets, const int* order,
                                         int width, int* samples) {
    const long long group = warp_item();
    if (group >= count) return;
    const long long size = offsets[group + 1] - offsets[group];
    for (int slot = lane_index(); slot < width; slot += WARP) {
        const long long step = size <= width ? slot : slot * size / width;
        samples[group * width + slot] = step < size ? order[offsets[group] + step] : -1;
    }
}
