// Sums over groups, in a fixed order so that results repeat. The twin of groups.py.

// Lanes take every 32nd member and then add up in a fixed tree: a group can hold most of a cloud.
extern "C" __global__ void group_sums(long long count, const long long* offsets, const int* order,
                                      const double* values, int width, double* sums) {
    const long long group = warp_item();
    if (group >= count) return;
    for (int column = 0; column < width; ++column) {
        double total = 0;
        for (long long at = offsets[group] + lane_index(); at < offsets[group + 1]; at += WARP)
            total += values[(long long)order[at] * width + column];
        for (int step = WARP / 2; step > 0; step /= 2) total += __shfl_xor_sync(ALL_LANES, total, step);
        if (lane_index() == 0) sums[group * width + column] = total;
    }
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
