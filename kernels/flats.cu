// Moments and principal axes of small groups of points. The twin of flats.py.
// One thread takes one group. Loops over DIM unroll, so that in three dimensions all stays in registers.

constexpr int SWEEPS = 12;
constexpr double SETTLED = 1e-8;

// Jacobi's method. Leaves falling eigenvalues on the diagonal and eigenvectors in the rows of `frame`.
__device__ inline void diagonalise(double (&matrix)[DIM][DIM], double (&frame)[DIM][DIM]) {
    double trace = 0;
    for (int a = 0; a < DIM; ++a) {
        trace += matrix[a][a];
        for (int b = 0; b < DIM; ++b) frame[a][b] = a == b;
    }
    bool settled = false;
    for (int sweep = 0; sweep < SWEEPS && !settled; ++sweep) {
        settled = true;
        for (int a = 0; a < DIM - 1; ++a) {
            for (int b = a + 1; b < DIM; ++b) {
                const double coupling = matrix[a][b], gap = matrix[a][a] - matrix[b][b];
                if (fabs(coupling) <= SETTLED * trace && gap >= 0) continue;
                settled = false;
                // Of the two rotations that clear the coupling, take the one that puts the larger value first.
                const double root = sqrt(gap * gap + 4 * coupling * coupling);
                const double run = gap >= 0 ? gap + root : 2 * coupling;
                const double rise = gap >= 0 ? 2 * coupling : root - gap;
                const double norm = 1 / sqrt(run * run + rise * rise);
                const double cosine = run * norm, sine = rise * norm;
                const double mean = (matrix[a][a] + matrix[b][b]) / 2;
                for (int c = 0; c < DIM; ++c) {
                    double x = frame[a][c], y = frame[b][c];
                    frame[a][c] = cosine * x + sine * y;
                    frame[b][c] = cosine * y - sine * x;
                    if (c == a || c == b) continue;
                    x = matrix[a][c], y = matrix[b][c];
                    matrix[a][c] = matrix[c][a] = cosine * x + sine * y;
                    matrix[b][c] = matrix[c][b] = cosine * y - sine * x;
                }
                matrix[a][a] = mean + root / 2;
                matrix[b][b] = mean - root / 2;
                matrix[a][b] = matrix[b][a] = 0;
            }
        }
    }
}

extern "C" __global__ void sample_moments(long long count, const double* points, const int* members, int width,
                                          double* centres, double* covariances) {
    const long long group = thread_item();
    if (group >= count) return;
    double centre[DIM] = {}, covariance[DIM][DIM] = {};
    int size = 0;
    for (int slot = 0; slot < width; ++slot) {
        const long long point = members[group * width + slot];
        if (point < 0) continue;
        ++size;
        for (int a = 0; a < DIM; ++a) centre[a] += points[point * DIM + a];
    }
    const double share = 1.0 / max(size, 1);
    for (int a = 0; a < DIM; ++a) centre[a] *= share;
    for (int slot = 0; slot < width; ++slot) {
        const long long point = members[group * width + slot];
        if (point < 0) continue;
        for (int a = 0; a < DIM; ++a)
            for (int b = 0; b <= a; ++b)
                covariance[a][b] += (points[point * DIM + a] - centre[a]) * (points[point * DIM + b] - centre[b]);
    }
    double* out = covariances + group * DIM * DIM;
    for (int a = 0; a < DIM; ++a) {
        centres[group * DIM + a] = centre[a];
        for (int b = 0; b <= a; ++b) out[a * DIM + b] = out[b * DIM + a] = covariance[a][b] * share;
    }
}

extern "C" __global__ void principal_axes(long long count, const double* covariances, double* variances,
                                          double* frames) {
    const long long group = thread_item();
    if (group >= count) return;
    double matrix[DIM][DIM], frame[DIM][DIM];
    for (int a = 0; a < DIM; ++a)
        for (int b = 0; b < DIM; ++b) matrix[a][b] = covariances[(group * DIM + a) * DIM + b];
    diagonalise(matrix, frame);
    for (int a = 0; a < DIM; ++a) {
        variances[group * DIM + a] = fmax(matrix[a][a], 0.0);
        for (int b = 0; b < DIM; ++b) frames[(group * DIM + a) * DIM + b] = frame[a][b];
    }
}

extern "C" __global__ void __launch_bounds__(128, 1)
    joint_misfits(long long count, const int* pairs, const int* dimensions,
                  const double* sizes, const double* centres, const double* covariances,
                  double* misfits, double* gaps) {
    const long long pair = thread_item();
    if (pair >= count) return;
    const long long first = pairs[2 * pair], second = pairs[2 * pair + 1];
    const double share = sizes[second] / (sizes[first] + sizes[second]);
    double matrix[DIM][DIM], frame[DIM][DIM], chord[DIM];
    for (int a = 0; a < DIM; ++a) chord[a] = centres[second * DIM + a] - centres[first * DIM + a];
    for (int a = 0; a < DIM; ++a)
        for (int b = 0; b < DIM; ++b)
            matrix[a][b] = (1 - share) * covariances[(first * DIM + a) * DIM + b] +
                           share * covariances[(second * DIM + a) * DIM + b] +
                           share * (1 - share) * (chord[a] * chord[b]);
    diagonalise(matrix, frame);
    const int dimension = max(dimensions[first], dimensions[second]);
    double nears[DIM], fars[DIM] = {};
#pragma unroll 1  // one covariance at a time, or eight dimensions run out of registers
    for (int side = 0; side < 2; ++side) {
        const double* covariance = covariances + (side ? second : first) * DIM * DIM;
        for (int axis = 0; axis < DIM; ++axis) {
            nears[axis] = fars[axis], fars[axis] = 0;
            for (int a = 0; a < DIM; ++a)
                for (int b = 0; b < DIM; ++b) fars[axis] += frame[axis][a] * covariance[a * DIM + b] * frame[axis][b];
        }
    }
    double gap = 0, first_misfit = 0, second_misfit = 0;
    for (int axis = 0; axis < DIM; ++axis) {
        double along = 0, near = nears[axis], far = fars[axis];
        for (int a = 0; a < DIM; ++a) along += frame[axis][a] * chord[a];
        if (axis < dimension) {
            near = sqrt(3 * fabs(near)), far = sqrt(3 * fabs(far));  // half lengths, if evenly filled
            const double empty = fmax(fabs(along) - near - far, 0.0);
            gap += empty * empty / (4 * near * far + 1e-200);
        } else {
            first_misfit += near + (along * share) * (along * share);
            second_misfit += far + (along * (1 - share)) * (along * (1 - share));
        }
    }
    misfits[2 * pair] = first_misfit / (DIM - dimension);
    misfits[2 * pair + 1] = second_misfit / (DIM - dimension);
    gaps[pair] = sqrt(gap);
}
