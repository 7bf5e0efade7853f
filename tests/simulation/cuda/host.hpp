// Just enough of CUDA to run kernels on the CPU. A block's threads are coroutines, which take
// turns from one __syncthreads() to the next. They switch by _longjmp, as swapcontext makes a
// system call each time.
#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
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

// Newer cards add doubles with one instruction. The oldest run qkern's own loop, so test that.
#define __CUDA_ARCH__ 520

template <class To, class From>
To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}
#define __longlong_as_double same_bits<double>
#define __double_as_longlong same_bits<long long>
#define atomicCAS __sync_val_compare_and_swap

static struct { unsigned x; } threadIdx, blockIdx;
static jmp_buf scheduler, starts[THREADS], barriers[THREADS], *places[THREADS];
static bool finished[THREADS];
static std::function<void()> body;

static void jump(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

static void __syncthreads() { jump(*(places[threadIdx.x] = &barriers[threadIdx.x]), scheduler); }

// It never returns, so every block can start it again from the same place.
static void run_thread() {
    if (_setjmp(starts[threadIdx.x])) {
        body();
        finished[threadIdx.x] = true;
    }
    _longjmp(scheduler, 1);
}

static void make_threads() {
    static char stacks[THREADS][(1 << 15) + 320];  // the gap spreads them over the cache
    static ucontext_t context;
    for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) {
        getcontext(&context);
        context.uc_stack = {.ss_sp = stacks[threadIdx.x], .ss_size = sizeof *stacks};
        makecontext(&context, run_thread, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

// False if some threads waited at a barrier that others never reached.
static bool run_block() {
    if (!places[0]) make_threads();
    for (unsigned k = 0; k < THREADS; k++) {
        places[k] = &starts[k];
        finished[k] = false;
    }
    unsigned n_finished = 0;
    while (!n_finished)
        for (unsigned k = 0; k < THREADS; k++) {
            // Blocks take their threads in either order, so that a missing barrier shows.
            threadIdx.x = blockIdx.x % 2 ? k : THREADS - 1 - k;
            jump(scheduler, *places[threadIdx.x]);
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
