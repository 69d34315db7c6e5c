// Counts what a launch reads and writes of its arrays: each 32-byte sector once per phase, as if a cache
// served every repeat. g++ calls the hooks in the build named "traffic".
#include <vector>

namespace traffic {

constexpr unsigned long long SECTOR = 32;

struct Region {
    unsigned long long start, size;
    std::vector<unsigned> phases[2];  // the last in which each sector was read, and written
};

std::vector<Region> regions;
unsigned long long phases, bytes, chunks_passed;

void begin() { regions.clear(), phases = bytes = chunks_passed = 0; }

void watch(const char* start, unsigned long long size) {
    regions.push_back({reinterpret_cast<unsigned long long>(start), size, {}});
}

void touch(unsigned long long address, unsigned long long size, bool is_write) {
    for (Region& region : regions) {
        if (address - region.start >= region.size) continue;
        std::vector<unsigned>& last = region.phases[is_write];
        last.resize(region.size / SECTOR + 1);
        for (auto at = (address - region.start) / SECTOR; at * SECTOR < address - region.start + size; ++at)
            if (last[at] != phases + 1) last[at] = phases + 1, bytes += SECTOR;
        return;
    }
}

}  // namespace traffic

[[gnu::no_sanitize("thread")]] void fibers::end_phase(long long chunks) {
    if (chunks > (long long)traffic::chunks_passed) traffic::chunks_passed = chunks, ++traffic::phases;
}

#ifdef COUNT_TRAFFIC
#define HOOKS(suffix, parameters, size)                                                        \
    extern "C" void __asan_load##suffix##_noabort parameters { traffic::touch(at, size, false); } \
    extern "C" void __asan_store##suffix##_noabort parameters { traffic::touch(at, size, true); }
#define FIXED_HOOKS(size) HOOKS(size, (unsigned long at), size)
FIXED_HOOKS(1) FIXED_HOOKS(2) FIXED_HOOKS(4) FIXED_HOOKS(8) FIXED_HOOKS(16)
HOOKS(N, (unsigned long at, unsigned long size), size)
extern "C" void __asan_handle_no_return() {}
#endif
