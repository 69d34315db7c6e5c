// How two patches meet. The twin of seams.py.

#include "charts.cuh"

__device__ inline double dot(const double (&u)[DIM], const double (&v)[DIM]) {
    double total = 0;
    for (int c = 0; c < DIM; ++c) total += u[c] * v[c];
    return total;
}

// The chart's point above `query`, and orthonormal tangents there. Those past `dimension` are zero.
__device__ inline void evaluate(const double (&query)[DIM], int dimension, const double* origin, const double* frame,
                                const double* bends, double (&foot)[DIM], double (&tangents)[MOST][DIM]) {
    double local[MOST] = {};
    for (int c = 0; c < DIM; ++c) foot[c] = origin[c];
    for (int a = 0; a < MOST; ++a) {
        for (int c = 0; c < DIM; ++c) {
            tangents[a][c] = a < dimension ? frame[a * DIM + c] : 0;
            local[a] += tangents[a][c] * (query[c] - origin[c]);
        }
        for (int c = 0; c < DIM; ++c) foot[c] += local[a] * tangents[a][c];
    }
    for (int normal = dimension; normal < DIM; ++normal) {
        const double* terms = bends + normal * TERMS;
        double height = terms[0];
        for (int a = 0; a < MOST; ++a) {
            double slope = terms[1 + a];
            for (int b = 0; b < MOST; ++b)
                slope += terms[1 + MOST + max(a, b) * (max(a, b) + 1) / 2 + min(a, b)] * local[b] * (a == b ? 2 : 1);
            height += local[a] * (terms[1 + a] + slope) / 2;  // exact for a quadratic
            for (int c = 0; c < DIM; ++c) tangents[a][c] += slope * frame[normal * DIM + c];
        }
        for (int c = 0; c < DIM; ++c) foot[c] += height * frame[normal * DIM + c];
    }
    for (int a = 0; a < MOST; ++a) {  // Gram-Schmidt
        for (int b = 0; b < a; ++b) {
            const double overlap = dot(tangents[a], tangents[b]);
            for (int c = 0; c < DIM; ++c) tangents[a][c] -= overlap * tangents[b][c];
        }
        const double length = sqrt(dot(tangents[a], tangents[a]));
        if (length > 0)
            for (int c = 0; c < DIM; ++c) tangents[a][c] /= length;
    }
}

extern "C" __global__ void pair_gaps(long long count, const int* pairs, const double* centres,
                                     const double* covariances, const double* widths, double* gaps) {
    const long long pair = thread_item();
    if (pair >= count) return;
    const long long first = pairs[2 * pair], second = pairs[2 * pair + 1];
    double chord[DIM], near = 0, far = 0;
    for (int a = 0; a < DIM; ++a) chord[a] = centres[second * DIM + a] - centres[first * DIM + a];
    for (int a = 0; a < DIM; ++a) {
        for (int b = 0; b < DIM; ++b) {
            near += chord[a] * chord[b] * covariances[(first * DIM + a) * DIM + b];
            far += chord[a] * chord[b] * covariances[(second * DIM + a) * DIM + b];
        }
    }
    const double squared = dot(chord, chord), empty = squared - 2 * (sqrt(fmax(near, 0.0)) + sqrt(fmax(far, 0.0)));
    gaps[pair] = empty > 0 ? empty / (sqrt(squared) * (widths[first] + widths[second])) : 0;
}

extern "C" __global__ void pair_mismatches(long long count, const int* pairs, const double* centres,
                                           const double* widths, const int* dimensions, const double* origins,
                                           const double* frames, const double* bends, double* steps, double* turns) {
    const long long pair = thread_item();
    if (pair >= count) return;
    const long long first = pairs[2 * pair], second = pairs[2 * pair + 1];
    const int dimension = dimensions[first];
    const double share = widths[first] / (widths[first] + widths[second]);
    double meeting[DIM], chord[DIM], feet[2][DIM], tangents[2][MOST][DIM];
    for (int c = 0; c < DIM; ++c)
        meeting[c] = centres[first * DIM + c] + share * (centres[second * DIM + c] - centres[first * DIM + c]);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const long long chart = side ? second : first;
        evaluate(meeting, dimension, origins + chart * DIM, frames + chart * DIM * DIM, bends + chart * DIM * TERMS,
                 feet[side], tangents[side]);
    }
    for (int c = 0; c < DIM; ++c) chord[c] = feet[0][c] - feet[1][c];
    double step = dot(chord, chord), turn = dimension;
    for (int a = 0; a < MOST; ++a) {
        for (int side = 0; side < 2; ++side) step -= dot(tangents[side][a], chord) * dot(tangents[side][a], chord) / 2;
        for (int b = 0; b < MOST; ++b) turn -= dot(tangents[0][a], tangents[1][b]) * dot(tangents[0][a], tangents[1][b]);
    }
    steps[pair] = fmax(step, 0.0);
    turns[pair] = fmax(turn, 0.0);
}
