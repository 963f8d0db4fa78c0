// The discrete Fourier transform. Eigen's is quadratic in the length's largest prime factor, so a length with
// a large one becomes a convolution of a power-of-two length (Bluestein's method).
#include <bit>
#include <memory>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "backends/cpu/factorizations/batch.h"

namespace rushlight::cpu {
namespace {

using Signal = std::vector<std::complex<double>>;

bool has_large_factor(size_t length) {
  constexpr size_t kLargestDirectFactor = 23;
  for (size_t factor = 2; factor <= kLargestDirectFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

/// The tables for one length, which is at least 2.
class FourierPlan {
 public:
  explicit FourierPlan(size_t length) : length_(length) {
    if (!has_large_factor(length)) return;
    const size_t padded = std::bit_ceil(2 * length - 1);
    Signal filter(padded);
    for (size_t index = 0, square = 0; index < length; ++index) {
      chirp_.push_back(
          std::polar(1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
      filter[index] = filter[(padded - index) % padded] =
          std::conj(chirp_[index]) / static_cast<double>(padded);
      square = (square + 2 * index + 1) % (2 * length);
    }
    filter_ = direct(filter);
  }

  size_t length() const { return length_; }

  Signal transform(Signal signal) {
    if (chirp_.empty()) return direct(signal);
    for (size_t index = 0; index < length_; ++index) signal[index] *= chirp_[index];
    signal.resize(filter_.size());
    signal = direct(signal);
    // Conjugating before and after makes the second transform an inverse one.
    for (size_t index = 0; index < signal.size(); ++index)
      signal[index] = std::conj(signal[index] * filter_[index]);
    signal = direct(signal);
    signal.resize(length_);
    for (size_t index = 0; index < length_; ++index) signal[index] = std::conj(signal[index]) * chirp_[index];
    return signal;
  }

 private:
  Signal direct(const Signal& signal) {
    Signal spectrum(signal.size());
    engine_.fwd(spectrum.data(), signal.data(), std::ssize(signal));
    return spectrum;
  }

  size_t length_;
  Eigen::FFT<double> engine_;
  Signal chirp_, filter_;
};

}  // namespace

void fourier_member(const BatchMember& member, IntSpan attributes) {
  Dense pairs = member.input(0);
  const auto length = static_cast<size_t>(pairs.rows());
  if (length < 2) return member.output(0, pairs);
  thread_local std::unique_ptr<FourierPlan> plan;
  if (!plan || plan->length() != length) plan = std::make_unique<FourierPlan>(length);
  // Swapping the parts before and after gives the inverse transform.
  double *real = pairs.col(0).data(), *imaginary = pairs.col(1).data();
  if (attributes[0] != 0) std::swap(real, imaginary);
  Signal signal(length);
  for (size_t index = 0; index < length; ++index) signal[index] = {real[index], imaginary[index]};
  signal = plan->transform(std::move(signal));
  for (size_t index = 0; index < length; ++index) {
    real[index] = signal[index].real();
    imaginary[index] = signal[index].imag();
  }
  member.output(0, pairs);
}

}  // namespace rushlight::cpu
