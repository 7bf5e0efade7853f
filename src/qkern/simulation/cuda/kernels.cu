// REAL, THREADS, TILE_BITS, SIDE and WIDEST are defined when this is compiled.
// A batch of states is two planes, real and imaginary, each of rows x 2^width numbers. A batch
// that shares one row of matrices or angles passes a stride of 0 for them.

typedef REAL real;
typedef long long number;  // what CuPy makes of a Python int

struct Complex {
    real re, im;
};

__device__ inline Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }

__device__ inline Complex entry(const real* matrix, int row, int column) {
    return {matrix[4 * row + 2 * column], matrix[4 * row + 2 * column + 1]};
}

__device__ inline number thread_number() { return (number)blockIdx.x * THREADS + threadIdx.x; }

__device__ inline number with_zero_bit(number index, number bit) {
    return index + (index >> bit << bit);
}

__device__ inline double signed_by(number mask, number index, double value) {
    return __popcll(mask & index) & 1 ? -value : value;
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

// Each qubit's matrix on |0..0>. A thread for each amplitude.
extern "C" __global__ void start_as_product(
    real* re, real* im, number total, number width, const real* matrices, number stride) {
    number i = thread_number();
    if (i >= total) return;
    const real* own = matrices + (i >> width) * stride;
    Complex value = {1, 0};
    for (int qubit = 0; qubit < width; qubit++)
        value = value * entry(own + 8 * qubit, i >> qubit & 1, 0);
    re[i] = value.re, im[i] = value.im;
}

// The gates of those of the `count` qubits from `first` that are in the mask `active`, in one pass
// over memory. A block holds the amplitudes that differ in these bits or in the `low` lowest ones,
// which keep its reads contiguous.
extern "C" __global__ void apply_gates(
    real* re, real* im, number width, const real* matrices, number stride, number active,
    number low, number first, number count) {
    __shared__ Complex tile[1 << TILE_BITS];
    const number size = 1LL << (low + count), between = first - low, block = blockIdx.x;
    const number start =
        (block & ((1LL << between) - 1)) << low | block >> between << (first + count);
    for (number k = threadIdx.x; k < size; k += THREADS) {
        number i = start | (k & ((1LL << low) - 1)) | k >> low << first;
        tile[k] = {re[i], im[i]};
    }
    __syncthreads();
    for (number qubit = first; qubit < first + count; qubit++) {
        if (!(active >> qubit & 1)) continue;
        const real* m = matrices + (start >> width) * stride + 8 * qubit;
        const Complex m00 = entry(m, 0, 0), m01 = entry(m, 0, 1);
        const Complex m10 = entry(m, 1, 0), m11 = entry(m, 1, 1);
        const number bit = qubit - between;
        for (number half = threadIdx.x; half < size / 2; half += THREADS) {
            number k = with_zero_bit(half, bit);
            Complex a = tile[k], b = tile[k + (1LL << bit)];
            tile[k] = m00 * a + m01 * b;
            tile[k + (1LL << bit)] = m10 * a + m11 * b;
        }
        __syncthreads();
    }
    for (number k = threadIdx.x; k < size; k += THREADS) {
        number i = start | (k & ((1LL << low) - 1)) | k >> low << first;
        re[i] = tile[k].re, im[i] = tile[k].im;
    }
}

// A phase layer: exp(-i * signed sum of the angles / 2), then the permutation; or the inverse of
// both. A thread for each amplitude. The new planes may be the old ones if nothing moves.
extern "C" __global__ void apply_phases(
    const real* re, const real* im, real* new_re, real* new_im, number total, number width,
    const double* angles, number stride, const number* masks, number n_terms,
    const number* destinations, number inverse) {
    number i = thread_number();
    if (i >= total) return;
    const double* own = angles + (i >> width) * stride;
    double angle = 0, cosine, sine;
    for (int term = 0; term < n_terms; term++) angle += signed_by(masks[term], i, own[term]);
    sincos(inverse ? angle / 2 : -angle / 2, &sine, &cosine);
    number moved = i >> width << width;
    for (int qubit = 0; qubit < width; qubit++) moved ^= (i >> qubit & 1) * destinations[qubit];
    number from = inverse ? moved : i, to = inverse ? i : moved;
    Complex value = Complex{re[from], im[from]} * Complex{(real)cosine, (real)sine};
    new_re[to] = value.re, new_im[to] = value.im;
}

// |ket><bra| with all qubits but one traced out. A block for each row and qubit.
extern "C" __global__ void reduce_to_qubits(
    const real* ket_re, const real* ket_im, const real* bra_re, const real* bra_im, number width,
    double* out) {
    const number start = (blockIdx.x / width) << width, qubit = blockIdx.x % width;
    double sums[8] = {};
    for (number half = threadIdx.x; half < 1LL << (width - 1); half += THREADS) {
        for (int k = 0; k < 4; k++) {
            number i = start + with_zero_bit(half, qubit);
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

// Im<bra|Z..Z|ket>. A block for each row and term.
extern "C" __global__ void phase_gradient(
    const real* ket_re, const real* ket_im, const real* bra_re, const real* bra_im, number width,
    const number* masks, number n_terms, double* out) {
    const number start = (blockIdx.x / n_terms) << width, mask = masks[blockIdx.x % n_terms];
    double sum = 0;
    for (number i = start + threadIdx.x; i < start + (1LL << width); i += THREADS)
        sum += signed_by(mask, i, ket_im[i] * bra_re[i] - ket_re[i] * bra_im[i]);
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// The stages of a network of small bond, on tables of shape (entries, 2, rows). A thread for each
// pair of a tile, whose first rows are `top` and `first`.
extern "C" __global__ void pair_networks(
    const real* left, number n_left, number top, const real* right, number n_right, number first,
    const number* stages, number n_stages, const int* terms, double least, double* out,
    number n_rows, number n_columns) {
    number pair = thread_number();
    if (pair >= n_rows * n_columns) return;
    Complex environments[2][WIDEST];
    environments[0][0] = {1, 0};
    for (number k = 0; k < n_stages; k++) {
        const int side = k & 1, n_outputs = stages[4 * k + 1], n_summed = stages[4 * k + 2];
        const number step = side ? n_left : n_right;
        const real* table = side ? left + top + pair / n_columns : right + first + pair % n_columns;
        const int* term = terms + 2 * stages[4 * k];
        table += 2 * stages[4 * k + 3] * step;
        for (int output = 0; output < n_outputs; output++) {
            Complex sum = {0, 0};
            for (int j = 0; j < n_summed; j++, term += 2) {
                real re = table[2 * term[1] * step], im = table[(2 * term[1] + 1) * step];
                sum = sum + environments[side][term[0]] * Complex{re, side ? -im : im};
            }
            environments[1 - side][output] = sum;
        }
    }
    double re = environments[0][0].re, im = environments[0][0].im, fidelity = re * re + im * im;
    out[pair] = fidelity < least ? 0 : fidelity;
}

// exp(-|left_i - right_j|^2 / (2 sigma^2)) from direct differences, which do not cancel as an
// expanded square would. A block for each SIDE x SIDE entries.
extern "C" __global__ void gaussians(
    const double* left, const double* right, number depth, double inverse_sigma, double* out,
    number n_rows, number n_columns) {
    __shared__ double a[SIDE][SIDE + 1], b[SIDE][SIDE + 1];
    const number across = (n_columns + SIDE - 1) / SIDE;
    const number top = blockIdx.x / across * SIDE, first = blockIdx.x % across * SIDE;
    const int i = threadIdx.x / SIDE, j = threadIdx.x % SIDE;
    double sum = 0;
    for (number start = 0; start < depth; start += SIDE) {
        bool inside = start + j < depth;
        a[i][j] = inside && top + i < n_rows ? left[(top + i) * depth + start + j] : 0;
        b[i][j] = inside && first + i < n_columns ? right[(first + i) * depth + start + j] : 0;
        __syncthreads();
        for (int k = 0; k < SIDE; k++) sum += (a[i][k] - b[j][k]) * (a[i][k] - b[j][k]);
        __syncthreads();
    }
    if (top + i < n_rows && first + j < n_columns)
        out[(top + i) * n_columns + first + j] = exp(sum * inverse_sigma * (-0.5 * inverse_sigma));
}
