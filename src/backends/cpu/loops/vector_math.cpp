// Each function reduces its argument to a short range and sums a Taylor series there; only erf needs a fit.
#include "backends/cpu/loops/vector_math.h"

#include <numbers>

namespace rushlight::cpu::math {
namespace {

using enum VectorType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What depends on the precision.
struct Format {
  DType dtype;
  int fraction_bits;
  int exponent_bias;
  double exp_underflow, exp_overflow;  // Past these, exp is zero or infinite.
  double largest_angle;                // Up to which `half_pi` is precise enough.
  std::array<double, 2> ln2;           // As sums of numbers of this precision.
  std::array<double, 3> half_pi;
  int exp_terms, log_terms, sine_terms, cosine_terms;
};

constexpr Format kSingle = {.dtype = DType::Float32,
                            .fraction_bits = 23,
                            .exponent_bias = 127,
                            .exp_underflow = -104,
                            .exp_overflow = 89,
                            .largest_angle = 0x1p17,
                            .ln2 = {0x1.62e43p-1, -0x1.05c61p-29},
                            .half_pi = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
                            .exp_terms = 6,
                            .log_terms = 4,
                            .sine_terms = 4,
                            .cosine_terms = 5};
constexpr Format kDouble = {.dtype = DType::Float64,
                            .fraction_bits = 52,
                            .exponent_bias = 1023,
                            .exp_underflow = -746,
                            .exp_overflow = 710,
                            .largest_angle = 0x1p30,
                            .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
                            .half_pi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
                            .exp_terms = 12,
                            .log_terms = 10,
                            .sine_terms = 8,
                            .cosine_terms = 8};

const Format& format_of(const Lanes& x) { return x.type == Float32 ? kSingle : kDouble; }

double inverse_factorial(int n) {
  double product = 1;
  for (int factor = 2; factor <= n; ++factor) product *= factor;
  return 1 / product;
}

/// The sum of coefficient(k) x^k for k below `terms`.
template <class Coefficient>
Lanes series(const Lanes& x, int terms, const Coefficient& coefficient) {
  Lanes sum = x.number(coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = mul_add(sum, x, x.number(coefficient(k)));
  return sum;
}

/// Adding this to a small float rounds it to a whole number, and leaves that in the sum's low bits.
Lanes rounder(const Lanes& x) { return x.number(std::ldexp(1.5, format_of(x).fraction_bits)); }

/// x = whole * period + rest, with the rest at most about half a period.
struct Reduced {
  Lanes whole;
  Lanes low_bits;  // An integer whose low bits are those of `whole`.
  Lanes rest;
};

Reduced reduce(const Lanes& x, std::span<const double> period) {
  const Lanes rounded = mul_add(x, x.number(1 / period[0]), rounder(x));
  Reduced reduced{rounded - rounder(x), rounded.bits(), x};
  for (const double term : period) {
    reduced.rest = apply(VectorOp::MulSubtract, reduced.whole, x.number(term), reduced.rest);
  }
  return reduced;
}

/// 2^(n + shift), from the low bits of n. The result must be a normal number.
Lanes power_of_two(const Lanes& n, int shift, const Lanes& like) {
  const Format& format = format_of(like);
  return ((n + (format.exponent_bias + shift)) << format.fraction_bits).as(like.type);
}

/// (exp(r) - 1 - r) / r^2, for r up to ln(2) / 2.
Lanes exp_tail(const Lanes& r, int terms) {
  return series(r, terms, [](int k) { return inverse_factorial(k + 2); });
}

Lanes exp_with_terms(const Lanes& x, int terms) {
  const Format& format = format_of(x);
  // Lanes that vanish are kept out of the arithmetic, because underflow is slow and masked scores are common.
  const Lanes vanishes = x < format.exp_underflow, zero = x.number(0), one = x.number(1);
  const auto [whole, n, r] = reduce(select(vanishes, zero, at_most(x, format.exp_overflow)), format.ln2);
  const Lanes near_one = mul_add(mul_add(exp_tail(r, terms), r, one), r, one);
  if (x.builder->target().scales) return select(vanishes, zero, apply(VectorOp::Scale, near_one, whole));
  // Two factors reach the subnormals and infinity, and only the second rounds.
  const Lanes half = n >> 1;
  return select(vanishes, zero, near_one * power_of_two(half, 0, x) * power_of_two(n - half, 0, x));
}

/// (exp(x) - 1) * 2^shift, where 2^shift exp(x) is well within the normal range.
Lanes scaled_expm1(const Lanes& x, int shift) {
  const Format& format = format_of(x);
  const auto [whole, n, r] = reduce(x, format.ln2);
  const Lanes scale = power_of_two(n, shift, x);
  return mul_add(mul_add(r * r, exp_tail(r, format.exp_terms), r), scale, scale - std::ldexp(1, shift));
}

/// log(x * 2^extra_exponent) + correction, for a positive normal x and a small correction.
Lanes log_of_normal(const Lanes& x, const Lanes& extra_exponent, const Lanes& correction, int terms) {
  const Format& format = format_of(x);
  // x = 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const Lanes lowest = x.number(std::numbers::sqrt2 / 2).bits();
  const Lanes shifted = x.bits() + (x.number(1).bits() - lowest);
  const Lanes fraction = shifted & shifted.with_bits((Bits{1} << format.fraction_bits) - 1);
  const Lanes f = (fraction + lowest).as(x.type) - 1;
  const Lanes biased = ((shifted >> format.fraction_bits) | rounder(x).bits()).as(x.type);
  Lanes exponent = biased - (rounder(x) + format.exponent_bias);
  if (extra_exponent) exponent = exponent + extra_exponent;

  // log(1 + f) = 2 atanh(s) = 2s + s * rest, and 2s = f - s f keeps the leading term exact.
  const Lanes s = f / (f + 2), square = s * s;
  const Lanes rest_over_square = series(square, terms, [](int k) { return 2.0 / (2 * k + 3); });
  const Lanes f_less_rest = apply(VectorOp::MulSubtract, square, rest_over_square, f);
  const Lanes low = x.number(format.ln2[1]);
  const Lanes small = correction ? mul_add(exponent, low, correction) : exponent * low;
  return mul_add(exponent, x.number(format.ln2[0]), f + apply(VectorOp::MulSubtract, s, f_less_rest, small));
}

/// `ordinary` where x is positive and finite, and elsewhere what log(x) is.
Lanes with_log_limits(const Lanes& x, const Lanes& ordinary) {
  const Lanes lower = select(x < 0, x.number(std::nan("")), x.number(-kInfinity));
  return select(compare(ScalarOp::LessEqual, x, x.number(0)), lower, select(x < kInfinity, ordinary, x));
}

constexpr double kErfSpacing = 17.0 / 32;

// Column i holds the coefficients of erf(i * kErfSpacing + t) in t, for t within half a spacing: a fit by
// least squares of the relative error, made again after rounding each coefficient.
constexpr float kErfCoefficients[7][8] = {
    {0.0F, 0.547528446F, 0.867058277F, 0.975797713F, 0.997345984F, 0.999827683F, 0.999993443F, 0.999999881F},
    {1.12837923F, 0.85091418F, 0.364903361F, 0.0889875069F, 0.0123407468F, 0.000973263697F, 4.36554656e-05F,
     1.11392467e-06F},
    {-5.23942026e-06F, -0.452048123F, -0.387710869F, -0.141823351F, -0.0262256637F, -0.00258357124F,
     -0.000138410309F, -7.03708884e-06F},
    {-0.375989556F, -0.123569809F, 0.152939349F, 0.121050805F, 0.0330457203F, 0.00425056834F, 0.000280143548F,
     9.80380264e-06F},
    {-0.0015609056F, 0.183477566F, 0.0480284616F, -0.0491879061F, -0.0263257343F, -0.00483258162F,
     -0.000421515957F, 6.51722075e-05F},
    {0.121650666F, -0.000999652082F, -0.0647469461F, -0.00568491453F, 0.0122612612F, 0.00389365223F,
     0.000454512687F, 2.47976914e-05F},
    {-0.0243877228F, -0.0476516485F, 0.00959188119F, 0.015823422F, -0.00198080973F, -0.00173163787F,
     -0.000194944776F, -0.000689950655F}};
constexpr double kErfSaturation = 3.95;  // From here on erf rounds to 1.

/// Reads tables of eight entries, at an index modulo eight.
class TableReader {
 public:
  explicit TableReader(const Lanes& index) : builder_(*index.builder), index_(index) {
    if (builder_.lane_count(Float32) >= 8) return;
    // A table takes two registers, and each lane's four bytes are in one of them.
    index_ = (index & index.number(7)) * 0x04040404 + 0x03020100;
    upper_index_ = index_ ^ index.number(0x10101010);
  }

  Lanes read(const float (&entries)[8]) const {
    if (!upper_index_) return apply(VectorOp::Lookup, table(entries, 0), index_);
    const Lanes lower = apply(VectorOp::PickBytes, table(entries, 0), index_);
    return lower | apply(VectorOp::PickBytes, table(entries, 4), upper_index_);
  }

 private:
  Lanes table(const float (&entries)[8], size_t first) const {
    VectorConstant lanes;
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      lanes[lane] = std::bit_cast<uint32_t>(entries[(first + lane) % 8]);
    return builder_.uniform(Float32, builder_.table(Float32, lanes)[0]);
  }

  VectorBuilder& builder_;
  Lanes index_, upper_index_;
};

}  // namespace

Lanes exp(const Lanes& x) { return exp_with_terms(x, format_of(x).exp_terms); }

Lanes expm1(const Lanes& x) {
  const Format& format = format_of(x);
  // Halving keeps the scale finite just below overflow, but would round subnormals.
  const Lanes half = scaled_expm1(at_least(at_most(x, format.exp_overflow), -40), -1);
  return select(absolute(x) < std::ldexp(1, -format.fraction_bits - 2), x, half + half);
}

Lanes log(const Lanes& x) {
  const Format& format = format_of(x);
  const Lanes subnormal = x < std::ldexp(1, 1 - format.exponent_bias);
  const Lanes normal = select(subnormal, x * std::ldexp(1, format.fraction_bits), x);
  const Lanes extra_exponent = select(subnormal, x.number(-format.fraction_bits), x.number(0));
  return with_log_limits(x, log_of_normal(normal, extra_exponent, {}, format.log_terms));
}

Lanes log1p(const Lanes& x) {
  const Format& format = format_of(x);
  const Lanes sum = x + 1, lost = x - (sum - 1);
  const Lanes result = with_log_limits(sum, log_of_normal(sum, {}, lost / sum, format.log_terms));
  return select(equals(x, 0), x, result);
}

Lanes trigonometric(ScalarOp op, const Lanes& x) {
  const Format& format = format_of(x);
  const Lanes angle = absolute(x);
  const auto [whole, n, r] = reduce(angle, format.half_pi);
  const auto terms_from = [](int power) {
    return [power](int k) { return (k % 2 == 0 ? -1 : 1) * inverse_factorial(power + 2 * k); };
  };
  const Lanes square = r * r;
  const Lanes sine = mul_add(series(square, format.sine_terms, terms_from(3)) * square, r, r);
  const Lanes cosine = mul_add(series(square, format.cosine_terms, terms_from(2)), square, x.number(1));

  const Lanes quadrant = op == ScalarOp::Cos ? n + 1 : n;
  const Lanes odd = is_nonzero(quadrant & quadrant.number(1));
  Lanes result = select(odd, cosine, sine);
  if (op == ScalarOp::Tan) {
    result = result / select(odd, -sine, cosine);
  } else {
    result = result ^ sign_bit((quadrant << (8 * lane_bytes(x.type) - 2)).as(x.type));
  }
  if (op != ScalarOp::Cos) result = result ^ sign_bit(x);
  const Lanes huge = angle > format.largest_angle;
  return select(huge, evaluate_slowly(op, format.dtype, x, {}, huge), result);
}

Lanes tanh(const Lanes& x) {
  const Lanes size = at_most(absolute(x), 20), grown = scaled_expm1(size + size, 0);
  return grown / (grown + 2) | sign_bit(x);
}

Lanes erf(const Lanes& x) {
  if (x.type == Float64) return evaluate_slowly(ScalarOp::Erf, DType::Float64, x);
  const auto [whole, piece, t] = reduce(at_most(absolute(x), kErfSaturation), {&kErfSpacing, 1});
  const TableReader reader(piece);
  Lanes sum = reader.read(kErfCoefficients[6]);
  for (int k = 5; k >= 0; --k) sum = mul_add(sum, t, reader.read(kErfCoefficients[k]));
  return sum | sign_bit(x);
}

Lanes pow(const Lanes& base, const Lanes& exponent) {
  if (base.type == Float64) return evaluate_slowly(ScalarOp::Pow, DType::Float64, base, exponent);
  // In float64, shortened series still give exp(y log x) some ten bits more than float32 holds.
  constexpr int kLogTerms = 6, kExpTerms = 8;
  const Lanes size = absolute(base), wide = convert_lanes(size, Float64);
  const Lanes logarithm =
      select(equals(wide, 0), wide.number(-kInfinity), log_of_normal(wide, {}, {}, kLogTerms));
  const Lanes power =
      convert_lanes(exp_with_terms(logarithm * convert_lanes(exponent, Float64), kExpTerms), Float32);

  // An exponent too large for int32 is even, as is what it converts to.
  const Lanes whole = compare(ScalarOp::Equal, round_to_whole(ScalarOp::Trunc, exponent), exponent);
  const Lanes odd = select(whole, (convert_lanes(exponent, Int32) << 31).as(Float32), base.number(0));
  const Lanes result =
      select(apply(VectorOp::AndNot, whole, base < 0), base.number(std::nan("")), power | (odd & base));
  const Lanes special = ~((size < kInfinity) & (absolute(exponent) < kInfinity)) | is_nan(power);
  return select(special, evaluate_slowly(ScalarOp::Pow, DType::Float32, base, exponent, special), result);
}

}  // namespace rushlight::cpu::math
