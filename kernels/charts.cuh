// The size of a chart: its most tangent axes, and the terms of its quadratics.

constexpr int MOST = DIM - 1 < 3 ? DIM - 1 : 3;
constexpr int TERMS = (MOST + 1) * (MOST + 2) / 2;
