#include "ops/special/special.h"

namespace rushlight {

Chebyshev::Chebyshev(int terms, const std::function<long double(long double)>& reference) {
  std::vector<long double> sums(terms);
  for (int node = 0; node < terms; ++node) {
    const long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / terms;
    const long double sample = reference(std::cos(angle)) * 2 / terms;
    for (int degree = 0; degree < terms; ++degree) sums[degree] += sample * std::cos(degree * angle);
  }
  sums[0] /= 2;
  for (const long double total : sums) coefficients_.push_back(static_cast<double>(total));
}

Value Chebyshev::operator()(Value t) const {
  const Value twice = t + t;
  Value current = coefficients_.back(), previous = 0.0;
  for (size_t degree = coefficients_.size() - 2; degree > 0; --degree)
    previous = std::exchange(current, twice * current - previous + coefficients_[degree]);
  return t * current - previous + coefficients_[0];
}

}  // namespace rushlight
