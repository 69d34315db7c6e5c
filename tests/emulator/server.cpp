// Serves the launches that execute.py writes to standard input, and answers with the memory and its counts.
// Each array is an allocation of its own, so that AddressSanitizer knows its bounds.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "fibers.h"
#include "traffic.h"

namespace {

using Word = unsigned long long;
constexpr int MAX_ARGUMENTS = 512;
constexpr Word SCALAR = ~0ull;
constexpr int CPU_SECONDS = 120;  // a kernel that takes longer is taken to loop forever

Word read_word() {
    Word word;
    if (fread(&word, sizeof word, 1, stdin) != 1) exit(0);
    return word;
}

char* read_bytes(Word size) {
    char* bytes = static_cast<char*>(malloc(size));
    if (fread(bytes, 1, size, stdin) != size) exit(0);
    return bytes;
}

fibers::Kernel read_kernel() {
    char* path = read_bytes(read_word());
    char* symbol = read_bytes(read_word());
    void* library = dlopen(path, RTLD_NOW);
    void* entry = library ? dlsym(library, symbol) : nullptr;
    if (!entry) fprintf(stderr, "%s\n", dlerror()), exit(1);
    free(path), free(symbol);
    return reinterpret_cast<fibers::Kernel>(entry);
}

void serve_launch() {
    const fibers::Kernel kernel = read_kernel();
    char* regions[MAX_ARGUMENTS];
    Word sizes[MAX_ARGUMENTS], arguments[MAX_ARGUMENTS];
    const Word region_count = read_word();
    for (Word i = 0; i < region_count; ++i) regions[i] = read_bytes(sizes[i] = read_word());
    traffic::begin();
    for (Word i = 0; i < region_count; ++i) traffic::watch(regions[i], sizes[i]);
    for (Word i = 0, count = read_word(); i < count; ++i) {
        const Word region = read_word(), value = read_word();
        arguments[i] = region == SCALAR ? value : reinterpret_cast<Word>(regions[region] + value);
    }
    const itimerval limit{{}, {CPU_SECONDS, 0}};
    setitimer(ITIMER_VIRTUAL, &limit, nullptr);
    const Word grid_size = read_word(), block_size = read_word();
    for (Word left = read_word(); left; --left)
        traffic::begin_block(), fibers::run_block(kernel, arguments, read_word(), grid_size, block_size);
    for (Word i = 0; i < region_count; ++i) fwrite(regions[i], 1, sizes[i], stdout), free(regions[i]);
    const Word counts[] = {traffic::phases, traffic::bytes, traffic::depth + traffic::longest};
    fwrite(counts, 1, sizeof counts, stdout), fflush(stdout);
}

}  // namespace

int main() {
    for (;;) serve_launch();
}
