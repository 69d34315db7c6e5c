// Passes over the rows of a CSR matrix. One thread reads a row in order, so results repeat bit for bit.

// Adjacent threads take adjacent columns: they share the row's entries and read `block` side by side.
extern "C" __global__ void multiply_rows(long long count, const long long* offsets, const int* columns,
                                         const double* weights, const double* block, int width,
                                         double* product) {
    const long long item = thread_item();
    if (item >= count) return;
    const long long row = item / width, column = item % width;
    double sum = 0.0;
    for (long long entry = offsets[row]; entry < offsets[row + 1]; ++entry)
        sum += weights[entry] * block[(long long)columns[entry] * width + column];
    product[item] = sum;
}
