// What translated programs are written in: Python's arithmetic, and the namesakes of primitives.py.
#include "programs/team.cuh"

// The emulator checks every index.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif
#define TEMPLATE(...) template <__VA_ARGS__> __device__ inline

template <class T> struct Bare { typedef T type; };
template <class T> struct Bare<T&> { typedef T type; };
template <class T> struct Bare<T&&> { typedef T type; };
template <class T> using Plain = typename Bare<T>::type;

template <class T, long long N>
struct Fixed {
    static constexpr long long LENGTH = N;
    T values[N];
    __device__ T& operator[](long long index) {
        CHECK_INDEX(index, N);
        return values[index];
    }
};

template <class T, int AXES>
struct Array {
    T* data;
    long long lengths[AXES];
    __device__ decltype(auto) operator[](long long index) const {
        CHECK_INDEX(index, lengths[0]);
        if constexpr (AXES == 1) return data[index];
        else if constexpr (AXES == 2) return Array<T, 1>{data + index * lengths[1], {lengths[1]}};
        else return Array<T, 2>{data + index * lengths[1] * lengths[2], {lengths[1], lengths[2]}};
    }
};

TEMPLATE(class T, long long N) long long length(const Fixed<T, N>&) { return N; }
TEMPLATE(class T, int AXES) long long length(const Array<T, AXES>& array) { return array.lengths[0]; }
TEMPLATE(class T, int AXES) long long width(const Array<T, AXES>& array) { return array.lengths[1]; }
TEMPLATE(class T) void clear(T& record) { record = T{}; }

// Numbers are copied and widened as they are read. Records and their arrays stay where they are.
__device__ inline bool load(bool value) { return value; }
__device__ inline long long load(signed char value) { return value; }
__device__ inline long long load(int value) { return value; }
__device__ inline long long load(long long value) { return value; }
__device__ inline double load(float value) { return value; }
__device__ inline double load(double value) { return value; }
TEMPLATE(class T, int AXES) Array<T, AXES> load(Array<T, AXES> array) { return array; }
TEMPLATE(class T) T& load(T& record) { return record; }

// A float that is not widened. It mixes with no other number, for which Numba's rules differ from C++'s.
struct Single {
    float value;
    __device__ explicit operator double() const { return value; }
    __device__ Single operator+() const { return *this; }
    __device__ Single operator+(Single other) const { return {value + other.value}; }
    __device__ Single operator-(Single other) const { return {value - other.value}; }
    __device__ Single operator*(Single other) const { return {value * other.value}; }
};
__device__ inline Single single(double number) { return {(float)number}; }
__device__ inline Single load(Single number) { return number; }

// About as many as an H100 holds of kernels like ours.
__device__ inline long long threads() { return 1 << 17; }

// So a variable keeps its type, a routine returns only numbers, and `and` and `or` take only bools.
TEMPLATE(class T) void rebind(T& variable, T value) { variable = +value; }
TEMPLATE(class T) bool truth(T value) = delete;
__device__ inline bool truth(bool value) { return value; }
template <class A, class B, class C = bool>
struct Results {
    A item0;
    B item1;
    C item2;
};
TEMPLATE(class A) A result(A a) { return +a; }
TEMPLATE(class A, class B) auto result(A a, B b) { return Results<A, B>{result(a), result(b)}; }
TEMPLATE(class A, class B, class C) auto result(A a, B b, C c) {
    return Results<A, B, C>{result(a), result(b), result(c)};
}

__device__ inline double divide(double a, double b) { return a / b; }
__device__ inline double power(double a, double b) { return pow(a, b); }
__device__ inline long long shift_left(long long a, long long b) { return (unsigned long long)a << b; }
TEMPLATE(class A, class B) long long modulo(A a, B b) { return a % b + (a % b && (a < 0) != (b < 0) ? b : 0); }
TEMPLATE(class A, class B) long long floor_divide(A a, B b) { return a / b - (a % b && (a < 0) != (b < 0)); }
TEMPLATE(class T) T square(T a) { return a * a; }
TEMPLATE(class T) T magnitude(T a) { return a <= 0 ? 0 - a : a; }
TEMPLATE(class A, class B) auto least(A a, B b) -> decltype(a + b) { return b < a ? b : a; }
TEMPLATE(class A, class B) auto greatest(A a, B b) -> decltype(a + b) { return b > a ? b : a; }

// These take integers too.
__device__ inline double math_sqrt(double x) { return sqrt(x); }
__device__ inline double math_exp(double x) { return exp(x); }
__device__ inline double math_log(double x) { return log(x); }
__device__ inline double math_log1p(double x) { return log1p(x); }
__device__ inline double math_log2(double x) { return log2(x); }

__device__ inline long long bits(double number) { return __double_as_longlong(number); }
__device__ inline double from_bits(long long word) { return __longlong_as_double(word); }

// CUDA's sums and swaps are for unsigned words.
__device__ inline unsigned* word_at(int& number) { return (unsigned*)&number; }
__device__ inline unsigned long long* word_at(long long& number) { return (unsigned long long*)&number; }
#define ELEMENT Plain<decltype(array[0])>
#define WORD Plain<decltype(*word_at(array[0]))>

TEMPLATE(class A) long long peek(A&& array, long long index) { return *(volatile ELEMENT*)&array[index]; }
TEMPLATE(class A) void mark(A&& array, long long index, long long value) {
    *(volatile ELEMENT*)&array[index] = value;
}
TEMPLATE(class A) long long atomic_add(A&& array, long long index, long long value) {
    return (ELEMENT)atomicAdd(word_at(array[index]), (WORD)value);
}
TEMPLATE(class A) long long swap_if(A&& array, long long index, long long expected, long long value) {
    return (ELEMENT)atomicCAS(word_at(array[index]), (WORD)expected, (WORD)value);
}
TEMPLATE(class A) void atomic_min(A&& array, long long index, long long value) {
    if (value < peek(array, index)) atomicMin(&array[index], (ELEMENT)value);
}
TEMPLATE(class A) void atomic_max(A&& array, long long index, long long value) {
    if (value > peek(array, index)) atomicMax(&array[index], (ELEMENT)value);
}
