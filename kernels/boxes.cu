// Bounding boxes of runs of rows, and Morton codes inside them. See boxes.py.

constexpr double FILL = 0.9973205080756888;

extern "C" __global__ void bound_runs(
    long long count, const int* starts, const double* lower, const double* upper, int dim,
    double* run_lower, double* run_upper) {
    const long long run = thread_item();
    if (run >= count) return;
    for (int axis = 0; axis < dim; ++axis) {
        double low = infinity(), high = -infinity();
        for (long long row = starts[run]; row < starts[run + 1]; ++row) {
            low = fmin(low, lower[row * dim + axis]);
            high = fmax(high, upper[row * dim + axis]);
        }
        run_lower[run * dim + axis] = low;
        run_upper[run * dim + axis] = high;
    }
}

extern "C" __global__ void morton_codes(
    long long count, const double* points, const int* box_of, const double* lower, const double* upper,
    int dim, const long long* dilated, long long* codes) {
    const long long point = thread_item();
    if (point >= count) return;
    const int bits = dim == 1 ? 32 : 63 / dim;
    const long long box = (long long)box_of[point] * dim;
    double side = 5e-324;
    for (int axis = 0; axis < dim; ++axis) side = fmax(side, 0.5 * upper[box + axis] - 0.5 * lower[box + axis]);
    long long code = 0;
    for (int axis = 0; axis < dim; ++axis) {
        const double fraction = (0.5 * points[point * dim + axis] - 0.5 * lower[box + axis]) / side;
        const long long cell = (long long)(fraction * FILL * (double)(1LL << bits));
        for (int bit = 0; bit < bits; bit += 8) code |= dilated[(cell >> bit) & 255] << (bit * dim + axis);
    }
    codes[point] = code;
}
