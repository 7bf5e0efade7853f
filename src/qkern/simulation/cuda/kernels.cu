// REAL, THREADS, TILE_BITS and SIDE are defined when this is compiled.
// A batch of states is two planes, real and imaginary, each of rows x 2^width numbers. A batch
// that shares one row of matrices or angles passes a stride of 0 for them. A width is at least 3.

typedef REAL real;
typedef long long number;  // what CuPy makes of a Python int

// GPUs before compute capability 6.0 have no atomicAdd of doubles. They swap the sum in, and try
// again if another thread came between.
__device__ inline void add_atomically(double* sum, double value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
    unsigned long long* bits = (unsigned long long*)sum;
    unsigned long long found = *bits, expected;
    do {
        expected = found;
        const double added = __longlong_as_double(expected) + value;
        found = atomicCAS(bits, expected, (unsigned long long)__double_as_longlong(added));
    } while (found != expected);
#else
    atomicAdd(sum, value);
#endif
}

struct alignas(2 * sizeof(real)) Complex {
    real re, im;
};

__device__ inline Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }

struct Matrix {
    Complex at[2][2];
};

__device__ inline Matrix operator*(Matrix a, Matrix b) {
    Matrix product;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            product.at[i][j] = a.at[i][0] * b.at[0][j] + a.at[i][1] * b.at[1][j];
    return product;
}

__device__ inline Matrix dagger(Matrix m) {
    Matrix result;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) result.at[i][j] = {m.at[j][i].re, -m.at[j][i].im};
    return result;
}

// A fixed matrix if the column is negative, and else the rotation about this Pauli matrix.
__device__ inline Matrix factor(Matrix m, number column, const double* angles) {
    if (column < 0) return m;
    double cosine, sine;
    sincos(angles[column] / 2, &sine, &cosine);
    const real c = cosine, s = sine;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            m.at[i][j] = {(i == j) * c + s * m.at[i][j].im, -s * m.at[i][j].re};
    return m;
}

// This thread's number among those of all blocks.
__device__ inline number thread_number() { return (number)blockIdx.x * THREADS + threadIdx.x; }

// The index with `count` zeros inserted at `bit`.
__device__ inline number with_zero_bits(number index, int bit, int count) {
    return (index & ((1LL << bit) - 1)) | index >> bit << (bit + count);
}

// The value, negated if the index shares an odd number of bits with the mask.
__device__ inline double signed_by(number mask, number index, double value) {
    return __popcll(mask & index) & 1 ? -value : value;
}

// The XOR of the destinations of the index's set bits below `width`.
__device__ inline number permuted(number index, const number* destinations, number width) {
    number moved = 0;
    for (index &= (1LL << width) - 1; index; index &= index - 1)
        moved ^= destinations[__ffsll(index) - 1];
    return moved;
}

// Where this thread lies in a matrix of which each block takes SIDE x SIDE entries.
struct Place {
    number row, column;
};

__device__ inline Place place_in(number n_columns) {
    const unsigned across = (n_columns + SIDE - 1) / SIDE;
    return {(number)(blockIdx.x / across) * SIDE + threadIdx.x / SIDE,
            (number)(blockIdx.x % across) * SIDE + threadIdx.x % SIDE};
}

// The sum of a value over the block's threads, all of which must call this.
__device__ double block_sum(double value) {
    __shared__ double sums[THREADS];
    sums[threadIdx.x] = value;
    __syncthreads();
    for (unsigned step = THREADS / 2; step; step /= 2) {
        if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
        __syncthreads();
    }
    double sum = sums[0];
    __syncthreads();
    return sum;
}

// Each qubit's factors multiplied together. A thread for each row and qubit.
extern "C" __global__ void multiply_factors(
    const double* angles, number stride, const number* starts, const number* columns,
    const real* factors, number width, number total, number inverse, real* out) {
    const number i = thread_number(), qubit = i % width;
    if (i >= total) return;
    Matrix product = {{{{1, 0}, {0, 0}}, {{0, 0}, {1, 0}}}};
    const double* own = angles + i / width * stride;
    for (number k = starts[qubit]; k < starts[qubit + 1]; k++)
        product = factor(((const Matrix*)factors)[k], columns[k], own) * product;
    ((Matrix*)out)[i] = inverse ? dagger(product) : product;
}

// Each qubit's matrix on |0..0>. A thread for each amplitude.
extern "C" __global__ void start_as_product(
    real* re, real* im, number total, number width, const real* matrices, number stride) {
    number i = thread_number();
    if (i >= total) return;
    const Matrix* own = (const Matrix*)(matrices + (i >> width) * stride);
    Complex value = {1, 0};
    for (int qubit = 0; qubit < width; qubit++) value = value * own[qubit].at[i >> qubit & 1][0];
    re[i] = value.re, im[i] = value.im;
}

// The gates of those of the `count` qubits from `first` that are in the mask `active`, in one pass
// over memory. A block holds the amplitudes that differ in these bits or in the `low` lowest ones,
// which keep its reads contiguous. A thread takes 8 of them through three gates at a time.
extern "C" __global__ void apply_gates(
    real* re, real* im, number width, const real* matrices, number stride, number active,
    number low, number first, number count) {
    __shared__ Complex tile[9 << (TILE_BITS - 3)];  // a gap after every 8 spreads the banks
    const int bits = low + count, size = 1 << bits, between = first - low;
    const number start = with_zero_bits((number)blockIdx.x << low, first, count);
    const Matrix* own = (const Matrix*)(matrices + (start >> width) * stride) + between;
#pragma unroll 8
    for (int k = threadIdx.x; k < size; k += THREADS) {
        number i = start | with_zero_bits(k, low, between);
        tile[k + (k >> 3)] = {re[i], im[i]};
    }
    __syncthreads();
    for (int next = low; next < bits; next += 3) {
        const int bit = next + 3 < bits ? next : bits - 3;
        for (int group = threadIdx.x; group < size / 8; group += THREADS) {
            const int base = with_zero_bits(group, bit, 3);
            Complex values[8];
            for (int j = 0, k = base; j < 8; j++, k += 1 << bit) values[j] = tile[k + (k >> 3)];
#pragma unroll
            for (int gate = 0; gate < 3; gate++) {
                if (bit + gate < next || !(active >> (between + bit + gate) & 1)) continue;
                const Matrix m = own[bit + gate];
                for (int half = 0; half < 4; half++) {
                    const int j = with_zero_bits(half, gate, 1);
                    const Complex a = values[j], b = values[j + (1 << gate)];
                    values[j] = m.at[0][0] * a + m.at[0][1] * b;
                    values[j + (1 << gate)] = m.at[1][0] * a + m.at[1][1] * b;
                }
            }
            for (int j = 0, k = base; j < 8; j++, k += 1 << bit) tile[k + (k >> 3)] = values[j];
        }
        __syncthreads();
    }
    for (int k = threadIdx.x; k < size; k += THREADS) {
        number i = start | with_zero_bits(k, low, between);
        re[i] = tile[k + (k >> 3)].re, im[i] = tile[k + (k >> 3)].im;
    }
}

// A phase layer: exp(-i * signed sum of the angles / 2), then the permutation; or the inverse of
// both. The new planes may be the old ones if nothing moves. A block takes the amplitudes that
// differ in the lowest `bits`. It adds up the terms whose masks agree there, which come one after
// another, and a Walsh-Hadamard transform of these sums gives every amplitude's angle.
extern "C" __global__ void apply_phases(
    const real* re, const real* im, real* new_re, real* new_im, number width, number bits,
    const double* angles, number stride, const number* masks, const number* columns,
    const double* fixed, number n_terms, const number* destinations, number inverse) {
    __shared__ double sums[1 << TILE_BITS];
    const int size = 1 << bits;
    const number start = (number)blockIdx.x << bits;
    const double* own = angles + (start >> width) * stride;
    for (int k = threadIdx.x; k < size; k += THREADS) sums[k] = 0;
    __syncthreads();
    for (int term = threadIdx.x; term < n_terms; term += THREADS) {
        const int low = masks[term] & (size - 1);
        if (term && (masks[term - 1] & (size - 1)) == low) continue;
        for (int t = term; t < n_terms && (masks[t] & (size - 1)) == low; t++)
            sums[low] += signed_by(masks[t], start, columns[t] < 0 ? fixed[t] : own[columns[t]]);
    }
    __syncthreads();
    for (int step = 1; step < size; step *= 2) {
        for (int half = threadIdx.x; half < size / 2; half += THREADS) {
            const int k = half + (half & -step);
            const double a = sums[k], b = sums[k + step];
            sums[k] = a + b, sums[k + step] = a - b;
        }
        __syncthreads();
    }
    const number row = start >> width;
    const number base = row << width | permuted(start | threadIdx.x, destinations, width);
    for (int k = threadIdx.x; k < size; k += THREADS) {
        const number moved = base ^ permuted(k - threadIdx.x, destinations, width);
        const number from = inverse ? moved : start | k, to = inverse ? start | k : moved;
        const Complex old = {re[from], im[from]};
        double cosine, sine;
        sincos(inverse ? sums[k] / 2 : -sums[k] / 2, &sine, &cosine);
        const Complex value = old * Complex{(real)cosine, (real)sine};
        new_re[to] = value.re, new_im[to] = value.im;
    }
}

// |ket><bra| with all qubits but one traced out. A block for each row and qubit.
extern "C" __global__ void reduce_to_qubits(
    const real* ket_re, const real* ket_im, const real* bra_re, const real* bra_im, number width,
    double* out) {
    const number start = (blockIdx.x / width) << width, qubit = blockIdx.x % width;
    double sums[8] = {};
    for (number half = threadIdx.x; half < 1LL << (width - 1); half += THREADS) {
        for (int k = 0; k < 4; k++) {
            number i = start + with_zero_bits(half, qubit, 1);
            number a = i + ((number)(k / 2) << qubit), b = i + ((number)(k % 2) << qubit);
            Complex value = Complex{ket_re[a], ket_im[a]} * Complex{bra_re[b], -bra_im[b]};
            sums[2 * k] += value.re, sums[2 * k + 1] += value.im;
        }
    }
    for (int k = 0; k < 8; k++) {
        double sum = block_sum(sums[k]);
        if (threadIdx.x == 0) out[8 * (number)blockIdx.x + k] = sum;
    }
}

// Im<bra|P|ket> for the rotations among each qubit's factors, from what `reduce_to_qubits` gave
// just after them. A thread for each row and qubit.
extern "C" __global__ void factor_gradient(
    const double* angles, number stride, const number* starts, const number* columns,
    const real* factors, number width, number total, const double* reduced, double* gradient,
    number n_columns) {
    const number i = thread_number(), row = i / width, qubit = i % width;
    if (i >= total) return;
    Matrix state;
    for (int k = 0; k < 4; k++)
        state.at[k / 2][k % 2] = {(real)reduced[8 * i + 2 * k], (real)reduced[8 * i + 2 * k + 1]};
    for (number k = starts[qubit + 1] - 1; k >= starts[qubit]; k--) {
        const Matrix given = ((const Matrix*)factors)[k], turned = given * state;
        if (columns[k] >= 0)
            gradient[row * n_columns + columns[k]] = turned.at[0][0].im + turned.at[1][1].im;
        const Matrix m = factor(given, columns[k], angles + row * stride);
        state = dagger(m) * state * m;
    }
}

// Im<bra|Z..Z|ket> for the terms that have a column. A block for each row and term.
extern "C" __global__ void phase_gradient(
    const real* ket_re, const real* ket_im, const real* bra_re, const real* bra_im, number width,
    const number* masks, const number* columns, number n_terms, double* gradient,
    number n_columns) {
    const number row = blockIdx.x / n_terms, term = blockIdx.x % n_terms;
    if (columns[term] < 0) return;
    double sum = 0;
    for (number i = (row << width) + threadIdx.x; i < (row + 1) << width; i += THREADS)
        sum += signed_by(masks[term], i, ket_im[i] * bra_re[i] - ket_re[i] * bra_im[i]);
    sum = block_sum(sum);
    if (threadIdx.x == 0) gradient[row * n_columns + columns[term]] = sum;
}

// A step is a row of `BlockProgram.steps`: [0] its block, [1] and [2] the offsets of its qubits,
// [3] the number of the tile's other live qubits, and from [4] on their increments.

// Where a step's qubits hold the number i, from where they hold 0. Offsets count real numbers.
__device__ inline int offset_in(const number* step, int i) {
    return ((i & 1) * step[1] ^ (i >> 1) * step[2]) >> 1;
}

// A step's 4 x 4 matrix, or its inverse, on a tile. Each row has its real parts first.
__device__ void apply_step(Complex* tile, const number* step, const real* matrix, bool inverse) {
    const int size = step[2] ? 4 : 2;
    for (int k = threadIdx.x; k < 1 << step[3]; k += THREADS) {
        const int base = permuted(k, step + 4, step[3]) >> 1;
        Complex values[4];
        for (int j = 0; j < 4; j++) values[j] = tile[base ^ offset_in(step, j)];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (i >= size) break;
            Complex sum = {0, 0};  // a matrix on one qubit has zeros beyond it
            for (int j = 0; j < 4; j++) {
                const real* entry = matrix + (inverse ? 8 * j + i : 8 * i + j);
                sum = sum + Complex{entry[0], inverse ? -entry[4] : entry[4]} * values[j];
            }
            tile[base ^ offset_in(step, i)] = sum;
        }
    }
}

// A pass of a program of blocks. A thread block takes one tile of one row. To undo the pass it
// takes the bra's tile too, and before each step adds |ket><bra| on its qubits to `reduced`.
extern "C" __global__ void apply_pass(
    real* ket_re, real* ket_im, real* bra_re, real* bra_im, number width, number undoes,
    const real* matrices, number stride, double* reduced, number reduced_stride,
    const number* steps, number step_size, number first, number stop, number outer_mask,
    const number* copies, number n_increments, number bits_before, number bits_after) {
    __shared__ Complex kets[1 << TILE_BITS], sums[THREADS];
    Complex* bras = kets + (1 << (TILE_BITS - 1));
    number row = blockIdx.x, start = 0;
    for (number left = outer_mask; left; left &= left - 1, row >>= 1)
        start |= (row & 1) * (left & -left);
    start |= row << width;
    for (int k = threadIdx.x; k < 1 << (TILE_BITS - 1 + undoes); k += THREADS) kets[k] = {0, 0};
    __syncthreads();
    const number* copy = copies + 2 * n_increments * undoes;
    number bits = undoes ? bits_after : bits_before;
    for (int k = threadIdx.x; k < 1 << bits; k += THREADS) {
        const number i = start ^ permuted(k, copy, bits);
        const int place = permuted(k, copy + n_increments, bits) >> 1;
        kets[place] = {ket_re[i], ket_im[i]};
        if (undoes) bras[place] = {bra_re[i], bra_im[i]};
    }
    __syncthreads();
    for (number n = first; n < stop; n++) {
        const number* step = steps + (undoes ? first + stop - 1 - n : n) * step_size;
        const real* matrix = matrices + row * stride + 32 * step[0];
        if (undoes) {  // each of the 16 entries has THREADS / 16 threads
            const int i = threadIdx.x / 4 % 4, j = threadIdx.x % 4;
            Complex sum = {0, 0};
            for (int k = threadIdx.x / 16; k < 1 << step[3]; k += THREADS / 16) {
                const int base = permuted(k, step + 4, step[3]) >> 1;
                const Complex bra = bras[base ^ offset_in(step, j)];
                sum = sum + kets[base ^ offset_in(step, i)] * Complex{bra.re, -bra.im};
            }
            sums[threadIdx.x] = sum;
            __syncthreads();
            if (threadIdx.x < 16 && (step[2] || (i | j) < 2)) {
                for (int k = threadIdx.x + 16; k < THREADS; k += 16) sum = sum + sums[k];
                double* entry = reduced + row * reduced_stride + 32 * step[0] + 8 * i + j;
                add_atomically(entry, sum.re);
                add_atomically(entry + 4, sum.im);
            }
            apply_step(bras, step, matrix, true);
        }
        apply_step(kets, step, matrix, undoes);
        __syncthreads();
    }
    copy = copies + 2 * n_increments * !undoes, bits = undoes ? bits_before : bits_after;
    for (int k = threadIdx.x; k < 1 << bits; k += THREADS) {
        const number i = start ^ permuted(k, copy, bits);
        const int place = permuted(k, copy + n_increments, bits) >> 1;
        ket_re[i] = kets[place].re, ket_im[i] = kets[place].im;
        if (undoes) bra_re[i] = bras[place].re, bra_im[i] = bras[place].im;
    }
}

// |<a + ib|c + id>|^2 from the products ac, bd and (a + b)(c - d), in place of the first.
extern "C" __global__ void square_overlaps(
    real* ac, const real* bd, const real* mixed, number total) {
    const number i = thread_number();
    if (i >= total) return;
    const real re = ac[i] + bd[i], im = mixed[i] - ac[i] + bd[i];
    ac[i] = re * re + im * im;
}

// Copy a tile into a panel, from row `top` and column `first`. Of a symmetric matrix only the
// upper entries are read, and they are mirrored as far as the panel reaches.
extern "C" __global__ void place_tile(
    const real* tile, number n_rows, number n_columns, double* panel, number height, number width,
    number top, number first, number symmetric) {
    const Place at = place_in(n_columns);
    const number i = top + at.row, j = first + at.column;
    if (at.row >= n_rows || at.column >= n_columns || (symmetric && j < i)) return;
    const double value = tile[at.row * n_columns + at.column];
    panel[i * width + j] = value;
    if (symmetric && j < height) panel[j * width + i] = value;
}

// exp(-|left_i - right_j|^2 / (2 sigma^2)) from direct differences, which do not cancel as an
// expanded square would. A block for each SIDE x SIDE entries.
extern "C" __global__ void gaussians(
    const double* left, const double* right, number depth, double inverse_sigma, double share,
    double* out, number n_rows, number n_columns) {
    __shared__ double a[SIDE][SIDE + 1], b[SIDE][SIDE + 1];
    const int i = threadIdx.x / SIDE, j = threadIdx.x % SIDE;
    const number top = place_in(n_columns).row - i, first = place_in(n_columns).column - j;
    double sum = 0;
    for (number start = 0; start < depth; start += SIDE) {
        bool inside = start + j < depth;
        a[i][j] = inside && top + i < n_rows ? left[(top + i) * depth + start + j] : 0;
        b[i][j] = inside && first + i < n_columns ? right[(first + i) * depth + start + j] : 0;
        __syncthreads();
        for (int k = 0; k < SIDE; k++) sum += (a[i][k] - b[j][k]) * (a[i][k] - b[j][k]);
        __syncthreads();
    }
    double value = exp(sum * inverse_sigma * (-0.5 * inverse_sigma));
    if (share) value += share * (exp(sqrt(sum) * inverse_sigma * (-0.5 * inverse_sigma)) - value);
    if (top + i < n_rows && first + j < n_columns) out[(top + i) * n_columns + first + j] = value;
}
