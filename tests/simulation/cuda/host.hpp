// Just enough of CUDA to run kernels on the CPU. A block's threads are coroutines, which take
// turns from one __syncthreads() to the next.
#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __popcll __builtin_popcountll
#define __ffsll __builtin_ffsll

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, contexts[THREADS];
static bool finished[THREADS];
static std::function<void()> body;

static void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }

static void run_thread() {
    body();
    finished[threadIdx.x] = true;
}

// False if some threads waited at a barrier that others never reached.
static bool run_block() {
    static std::vector<char> stacks(THREADS << 15);
    for (unsigned k = 0; k < THREADS; k++) {
        getcontext(&contexts[k]);
        contexts[k].uc_stack = {.ss_sp = &stacks[k << 15], .ss_size = 1 << 15};
        contexts[k].uc_link = &scheduler;
        makecontext(&contexts[k], run_thread, 0);
        finished[k] = false;
    }
    unsigned n_finished = 0;
    while (!n_finished)
        for (unsigned k = 0; k < THREADS; k++) {
            // Blocks take their threads in either order, so that a missing barrier shows.
            threadIdx.x = blockIdx.x % 2 ? k : THREADS - 1 - k;
            swapcontext(&scheduler, &contexts[threadIdx.x]);
            n_finished += finished[threadIdx.x];
        }
    return n_finished == THREADS;
}

template <class... Types, size_t... K>
bool run(void (*kernel)(Types...), unsigned n_blocks, void** values, std::index_sequence<K...>) {
    body = [&] { kernel(*static_cast<Types*>(values[K])...); };
    for (blockIdx.x = 0; blockIdx.x < n_blocks; blockIdx.x++)
        if (!run_block()) return false;
    return true;
}

template <class... Types>
bool run(void (*kernel)(Types...), unsigned n_blocks, void** values) {
    return run(kernel, n_blocks, values, std::index_sequence_for<Types...>{});
}

// The parameters' types in NumPy's spelling, such as "*f8 i8 ".
template <class... Types>
std::string signature(void (*)(Types...)) {
    return ((std::string(std::is_pointer_v<Types> ? "*" : "") +
             (std::is_floating_point_v<std::remove_pointer_t<Types>> ? "f" : "i") +
             std::to_string(sizeof(std::remove_pointer_t<Types>)) + " ") + ...);
}

#define EXPORT(name)                                                    \
    extern "C" bool run_##name(unsigned n_blocks, void** values) {      \
        return run(name, n_blocks, values);                             \
    }                                                                   \
    extern "C" const char* signature_##name() {                         \
        static std::string text = signature(name);                      \
        return text.c_str();                                            \
    }
