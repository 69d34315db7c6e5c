// What a .cu file may use of CUDA, for g++. Like NVRTC it includes no system header, which also keeps
// builds quick. Calls that need a card newer than sm_75 are left out on purpose.
#include "fibers.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (fibers::Index{fibers::thread()})
#define blockIdx (fibers::Index{fibers::block()})
#define blockDim (fibers::Index{fibers::block_size()})
#define gridDim (fibers::Index{fibers::grid_size()})
#define CHECK_INDEX(index, length) \
    if (index < 0 || index >= length) fibers::out_of_bounds(index, length)
#define ON_PHASE_END(chunks) fibers::end_phase(chunks)
#define ON_CHUNK() fibers::begin_chunk()
#define CALL_SITE int line = __builtin_LINE()

constexpr int warpSize = 32;

namespace emulator {

template <class To, class From>
To bits_as(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
T shuffle(unsigned mask, T value, int source, int line) {
    return bits_as<T>(fibers::shuffle(mask, bits_as<unsigned long long>(value), source, line));
}

inline int lane() { return threadIdx.x % 32; }

template <class T, class Update>
T atomically(T* at, Update update) {
    fibers::yield();  // the other lanes may get there first, which exercises retry loops
    T old, next;
    __atomic_load(at, &old, __ATOMIC_RELAXED);
    next = update(old);
    __atomic_store(at, &next, __ATOMIC_RELAXED);  // no other fiber runs in between
    return old;
}

// A braced list is evaluated from left to right, which a function's arguments are not.
template <class... Parameters>
void call(void (*kernel)(Parameters...), const unsigned long long* words) {
    struct Call {
        Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    };
    Call{kernel, bits_as<Parameters>(*words++)...};
}

}  // namespace emulator

// Barriers and warp calls

inline void __syncthreads(CALL_SITE) { fibers::sync_block(line); }
inline void __syncwarp(unsigned mask = ~0u, CALL_SITE) { fibers::sync_warp(mask, line); }
inline void __threadfence() {}
inline void __nanosleep(unsigned) {}
inline long long clock64() { return 0; }  // so that every build stops at the same chunk
inline unsigned __ballot_sync(unsigned mask, bool vote, CALL_SITE) { return fibers::ballot(mask, vote, line); }
inline int __any_sync(unsigned mask, bool vote, CALL_SITE) { return fibers::ballot(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, bool vote, CALL_SITE) { return fibers::ballot(mask, vote, line) == ~0u; }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, CALL_SITE) {
    return emulator::shuffle(mask, value, source & 31, line);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, CALL_SITE) {
    return emulator::shuffle(mask, value, (emulator::lane() ^ flip) & 31, line);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int delta, CALL_SITE) {
    const int lane = emulator::lane();
    return emulator::shuffle(mask, value, lane >= delta ? lane - delta : lane, line);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta, CALL_SITE) {
    const int lane = emulator::lane();
    return emulator::shuffle(mask, value, lane + delta < 32 ? lane + delta : lane, line);
}

// Atomics, on integers only: the order of a floating-point sum would change results between runs.

#define ATOMIC(T, name, next) \
    inline T name(T* at, T value) { return emulator::atomically(at, [=](T old) -> T { return next; }); }
#define ORDER_ATOMICS(T)                                \
    ATOMIC(T, atomicMin, value < old ? value : old)     \
    ATOMIC(T, atomicMax, value > old ? value : old)
#define ATOMICS(T)                                                                            \
    ORDER_ATOMICS(T)                                                                          \
    ATOMIC(T, atomicAdd, old + value)                                                         \
    ATOMIC(T, atomicAnd, old & value)                                                         \
    ATOMIC(T, atomicOr, old | value)                                                          \
    ATOMIC(T, atomicExch, value)                                                              \
    inline T atomicCAS(T* at, T expected, T value) {                                          \
        return emulator::atomically(at, [=](T old) { return old == expected ? value : old; }); \
    }
ATOMICS(int)
ATOMICS(unsigned)
ATOMICS(unsigned long long)
ORDER_ATOMICS(long long)
ATOMIC(int, atomicSub, old - value)

// Bits

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline float __int_as_float(int bits) { return emulator::bits_as<float>(bits); }
inline float __uint_as_float(unsigned bits) { return emulator::bits_as<float>(bits); }
inline int __float_as_int(float value) { return emulator::bits_as<int>(value); }
inline unsigned __float_as_uint(float value) { return emulator::bits_as<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return emulator::bits_as<double>(bits); }
inline long long __double_as_longlong(double value) { return emulator::bits_as<long long>(value); }
template <class T>
T __ldg(const T* at) { return *at; }

// Mathematics. `static` keeps these from standing in for the C library's functions of the same name.

#define MATH(name, parameters, arguments)                                       \
    static inline double name parameters(double) { return __builtin_##name arguments; }  \
    static inline float name parameters(float) { return __builtin_##name##f arguments; } \
    static inline float name##f parameters(float) { return __builtin_##name##f arguments; }
#define ONE(T) (T x)
#define TWO(T) (T x, T y)
#define THREE(T) (T x, T y, T z)
#define UNARY(name) MATH(name, ONE, (x))
#define BINARY(name) MATH(name, TWO, (x, y))
namespace emulator::math {
UNARY(sqrt) UNARY(cbrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(exp) UNARY(log) UNARY(log1p) UNARY(log2)
UNARY(sin) UNARY(cos) UNARY(acos) UNARY(asin)
BINARY(fmin) BINARY(fmax) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(nextafter)
MATH(fma, THREE, (x, y, z))
template <class T>
T abs(T x) { return x < 0 ? -x : x; }
template <class T>
bool isnan(T x) { return x != x; }
template <class T>
bool isfinite(T x) { return __builtin_isfinite(x); }
template <class A, class B>
auto min(A a, B b) -> decltype(a + b) { return b < a || isnan(a) ? b : a; }
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) { return b > a || isnan(a) ? b : a; }
}  // namespace emulator::math
using namespace emulator::math;

#undef ONE
#undef TWO
#undef THREE
