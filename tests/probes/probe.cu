// Kernels that exist to test the launcher.

extern "C" __global__ void scaled_sums(long long count, const real* points, real factor, int shift, real* sums) {
    const long long item = thread_item();
    if (item >= count) return;
    real sum = 0;
    for (int axis = 0; axis < DIM; ++axis) sum += points[item * DIM + axis];
    sums[item] = sum * factor + shift;
}

extern "C" __global__ void __launch_bounds__(64) warp_totals(long long count, const int* rows, int* totals) {
    const long long item = warp_item();
    if (item >= count) return;
    int total = rows[item * WARP + lane_index()];
    for (int step = WARP / 2; step; step /= 2) total += __shfl_down_sync(ALL_LANES, total, step);
    if (lane_index() == 0) totals[item] = total;
}

extern "C" __global__ void misnamed(long long count, int* sums) {
    if (thread_item() < count) sums[thread_item()] = 0;
}
