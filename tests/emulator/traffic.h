// Counts what a launch reads and writes of its arrays: each 32-byte sector once per phase, as if a cache
// served every repeat. Also its depth: the reads of each phase's longest thread, summed over the phases.
// g++ calls the hooks in the build named "traffic".
#include <algorithm>
#include <vector>

namespace traffic {

constexpr unsigned long long SECTOR = 32;

struct Region {
    unsigned long long start, size;
    std::vector<unsigned> phases[2];  // the last in which each sector was read, and written
};

std::vector<Region> regions;
unsigned long long phases, bytes, chunks_passed, depth, longest;
unsigned long long reads[1024];  // of each thread, in this chunk or block

void begin() { regions.clear(), phases = bytes = chunks_passed = depth = longest = 0; }

// Blocks run one after another here, and side by side on a GPU.
void begin_block() { std::fill(std::begin(reads), std::end(reads), 0); }

void watch(const char* start, unsigned long long size) {
    regions.push_back({reinterpret_cast<unsigned long long>(start), size, {}});
}

void touch(unsigned long long address, unsigned long long size, bool is_write) {
    for (Region& region : regions) {
        if (address - region.start >= region.size) continue;
        if (!is_write) longest = std::max(longest, ++reads[fibers::thread()]);
        std::vector<unsigned>& last = region.phases[is_write];
        last.resize(region.size / SECTOR + 1);
        for (auto at = (address - region.start) / SECTOR; at * SECTOR < address - region.start + size; ++at)
            if (last[at] != phases + 1) last[at] = phases + 1, bytes += SECTOR;
        return;
    }
}

}  // namespace traffic

[[gnu::no_sanitize("thread")]] void fibers::end_phase(long long chunks) {
    using namespace traffic;
    if (chunks > (long long)chunks_passed) chunks_passed = chunks, ++phases, depth += longest, longest = 0;
}

[[gnu::no_sanitize("thread")]] void fibers::begin_chunk() { traffic::reads[thread()] = 0; }

#ifdef COUNT_TRAFFIC
#define HOOKS(suffix, parameters, size)                                                        \
    extern "C" void __asan_load##suffix##_noabort parameters { traffic::touch(at, size, false); } \
    extern "C" void __asan_store##suffix##_noabort parameters { traffic::touch(at, size, true); }
#define FIXED_HOOKS(size) HOOKS(size, (unsigned long at), size)
FIXED_HOOKS(1) FIXED_HOOKS(2) FIXED_HOOKS(4) FIXED_HOOKS(8) FIXED_HOOKS(16)
HOOKS(N, (unsigned long at, unsigned long size), size)
extern "C" void __asan_handle_no_return() {}
#endif
