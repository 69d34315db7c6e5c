// Choose among flats in any number of axes. The twin of tangents.py.

constexpr double TAILS = 8.0;
constexpr double MOST_LEVERAGE = 0.9;

__device__ inline double warp_sum(double value) {
    for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// A warp takes a point, and its lanes share the axes, so that rows are read side by side. Every branch depends
// on the point alone or on a warp's sum, so the lanes stay together.
extern "C" __global__ void choose_flats(long long count, const float* points, int width, const int* ids, int k,
                                        const int* homes, const int* own, const float* centres, const float* bases,
                                        int most, const int* ranks, const double* variances, const double* noises,
                                        const double* sizes, const double* volumes, int counted, int* best,
                                        int* rivals, double* margins, double* misfits) {
    const long long point = warp_item();
    if (point >= count) return;
    const float* place = points + point * width;
    int first = -1, second = -1;
    double lowest = 1e300, next_lowest = 1e300, misfit = 1e300;
    for (int slot = -1; slot < k; ++slot) {
        const int flat = slot < 0 ? own[point] : homes[ids[point * k + slot]];
        bool is_new = flat >= 0 && (slot < 0 || flat != own[point]);
        for (int before = 0; is_new && before < slot; ++before) is_new = homes[ids[point * k + before]] != flat;
        if (!is_new) continue;
        const float* centre = centres + (long long)flat * width;
        const int rank = ranks[flat];
        double across = 0, along = 0;
        for (int axis = lane_index(); axis < width; axis += WARP) {
            const double offset = (double)place[axis] - (double)centre[axis];
            across += offset * offset;
        }
        across = warp_sum(across);
        for (int row = 0; row < rank; ++row) {
            const long long entry = (long long)flat * most + row;
            double step = 0;
            for (int axis = lane_index(); axis < width; axis += WARP)
                step += ((double)place[axis] - (double)centre[axis]) * bases[entry * width + axis];
            step = warp_sum(step);
            across -= step * step;
            along += step * step / variances[entry];
        }
        across = fmax(across, 0.0) / ((width - rank) * noises[flat]);
        if (slot < 0) {
            const double rest = 1 - fmin((1 + along) / sizes[flat], MOST_LEVERAGE);
            across /= rest * rest;
            along /= rest;
        }
        const double distance = along + (counted - rank) * across;
        const double cost = volumes[flat] + (counted + TAILS) * log1p(distance / TAILS);
        if (cost < lowest) {
            second = first;
            next_lowest = lowest;
            first = flat;
            lowest = cost;
            misfit = distance / counted;
        } else if (cost < next_lowest) {
            second = flat;
            next_lowest = cost;
        }
    }
    if (lane_index() > 0) return;
    best[point] = first;
    rivals[point] = second;
    margins[point] = next_lowest - lowest;
    misfits[point] = misfit;
}
