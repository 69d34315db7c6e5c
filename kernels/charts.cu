// Charts: flats that may bend. The twin of charts.py, which describes their terms.

#include "charts.cuh"

constexpr double RIDGE = 1e-7;
constexpr double CHANCE_GAIN = 2.0;

__device__ inline double coordinate(const double* point, const double* origin, const double* frame, int axis) {
    double total = 0;
    for (int b = 0; b < DIM; ++b) total += frame[axis * DIM + b] * (point[b] - origin[b]);
    return total;
}

__device__ inline void fill_terms(const double* point, const double* origin, const double* frame, int dimension,
                                  double (&terms)[TERMS]) {
    terms[0] = 1;
    for (int a = 0; a < MOST; ++a) {
        terms[1 + a] = a < dimension ? coordinate(point, origin, frame, a) : 0;
        for (int b = 0; b <= a; ++b) terms[1 + MOST + a * (a + 1) / 2 + b] = terms[1 + a] * terms[1 + b];
    }
}

extern "C" __global__ void fit_bends(long long count, const double* points, const int* members, int width,
                                     const int* dimensions, const double* origins, const double* frames,
                                     double* bends, double* residuals) {
    const long long chart = thread_item();
    if (chart >= count) return;
    const double *origin = origins + chart * DIM, *frame = frames + chart * DIM * DIM;
    const int dimension = dimensions[chart], curved = dimension * (dimension + 1) / 2;
    double residual = 0;
    for (int normal = dimension; normal < DIM; ++normal) {
        double gram[TERMS][TERMS] = {}, solution[TERMS] = {}, terms[TERMS], left = 0, gain = 0;
        int used = 0;
        for (int slot = 0; slot < width; ++slot) {
            const long long point = members[chart * width + slot];
            if (point < 0) continue;
            fill_terms(points + point * DIM, origin, frame, dimension, terms);
            const double height = coordinate(points + point * DIM, origin, frame, normal);
            left += height * height;
            ++used;
#pragma unroll
            for (int a = 0; a < TERMS; ++a) {
                solution[a] += terms[a] * height;
#pragma unroll
                for (int b = 0; b <= a; ++b) gram[a][b] += terms[a] * terms[b];
            }
        }
        // Cholesky's method, with reciprocals on the diagonal. A zero there drops the term.
#pragma unroll
        for (int a = 0; a < TERMS; ++a) {
            double pivot = gram[a][a];
#pragma unroll
            for (int b = 0; b < a; ++b) {
#pragma unroll
                for (int c = 0; c < b; ++c) gram[a][b] -= gram[a][c] * gram[b][c];
                gram[a][b] *= gram[b][b];
                pivot -= gram[a][b] * gram[a][b];
                solution[a] -= gram[a][b] * solution[b];
            }
            gram[a][a] = pivot > RIDGE * gram[a][a] ? 1 / sqrt(pivot) : 0;
            solution[a] *= gram[a][a];
            left -= solution[a] * solution[a];
            if (a > MOST) gain += solution[a] * solution[a];
        }
        left = fmax(left, 0.0);
        residual += left;
        const double chance = CHANCE_GAIN * curved * left / max(used - 1 - dimension - curved, 1);
        const double kept = gain > chance ? 1 - chance / gain : 0;
#pragma unroll
        for (int a = TERMS - 1; a >= 0; --a) {
            double value = a > MOST ? solution[a] * kept : solution[a];
#pragma unroll
            for (int b = a + 1; b < TERMS; ++b) value -= gram[b][a] * solution[b];
            bends[(chart * DIM + normal) * TERMS + a] = solution[a] = value * gram[a][a];
        }
    }
    residuals[chart] = residual;
}

// Points come in space-filling order, so the lanes of a warp mostly read the same few patches.
extern "C" __global__ void choose_patches(long long count, const double* points, const int* homes,
                                          const long long* offsets, const int* candidates, const double* centres,
                                          const double* precisions, const double* peaks, const int* dimensions,
                                          const double* origins, const double* frames, const double* bends,
                                          const double* noises, int* choices, double* heights, double* reaches) {
    const long long item = thread_item();
    if (item >= count) return;
    double point[DIM], terms[TERMS], best = -1, best_height = infinity(), best_reach = infinity();
    for (int a = 0; a < DIM; ++a) point[a] = points[item * DIM + a];
    int choice = -1;
    const int home = homes[item];
    const long long stop = offsets[home + 1];
    for (long long at = offsets[max(home, 0)]; at < stop; ++at) {  // a home of -1 has no candidates
        const long long patch = candidates[at];
        const double *centre = centres + patch * DIM, *precision = precisions + patch * DIM * DIM;
        double reach = 0;
        for (int a = 0; a < DIM; ++a)
            for (int b = 0; b < DIM; ++b)
                reach += (point[a] - centre[a]) * precision[a * DIM + b] * (point[b] - centre[b]);
        double along = 1 + reach / 8;
        along *= along;
        along *= along;
        if (peaks[patch] <= best * along) continue;
        const double *origin = origins + patch * DIM, *frame = frames + patch * DIM * DIM;
        fill_terms(point, origin, frame, dimensions[patch], terms);
        double height = 0;
        for (int normal = dimensions[patch]; normal < DIM; ++normal) {
            double miss = coordinate(point, origin, frame, normal);
            for (int a = 0; a < TERMS; ++a) miss -= bends[(patch * DIM + normal) * TERMS + a] * terms[a];
            height += miss * miss;
        }
        height /= noises[patch];
        double across = 1 + height / 14;
        across *= across;
        across *= across;
        const double density = peaks[patch] / (along * across * across);
        if (density > best) best = density, choice = patch, best_height = height, best_reach = reach;
    }
    choices[item] = choice;
    heights[item] = best_height;
    reaches[item] = best_reach;
}
