#include <cmath>
#include <numeric>
#include <optional>

#include "operand.h"

namespace rushlight::cpu {
namespace {

struct Case {
  Operand q, k, v, gradient, scale;
  std::optional<Operand> mask;
  bool causal;
};

struct Results {
  std::vector<double> out, log_sum_exp, q_gradient, k_gradient, v_gradient;
};

double dot(const double* a, const double* b, int64_t count) {
  return std::inner_product(a, a + count, b, 0.0);
}

void add_scaled(double* sum, double factor, const double* terms, int64_t count) {
  for (int64_t index = 0; index < count; ++index) sum[index] += factor * terms[index];
}

/// Leaves probabilities, and returns the log-sum-exp.
double softmax(std::vector<double>& scores) {
  double peak = -INFINITY, total = 0;
  for (const double score : scores) peak = std::max(peak, score);
  if (peak == -INFINITY) peak = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  if (total == 0) return 0;
  for (double& score : scores) score /= total;
  return peak + std::log(total);
}

Results reference(const Case& c) {
  const std::vector<double> q = c.q.values(), k = c.k.values(), v = c.v.values(), g = c.gradient.values();
  const int64_t queries = c.q.sizes[2], keys = c.k.sizes[2], d = c.q.sizes[3], e = c.v.sizes[3];
  const std::vector<double> mask = c.mask ? c.mask->values() : std::vector<double>();
  const double scale = c.scale();
  Results r{std::vector<double>(g.size()),
            {},
            std::vector<double>(q.size()),
            std::vector<double>(k.size()),
            std::vector<double>(v.size())};
  for (int64_t row = 0; row < c.q.sizes[0] * c.q.sizes[1] * queries; ++row) {
    const int64_t first_key = row / queries * keys,
                  seen = c.causal ? std::min(keys, row % queries + 1) : keys;
    const double *query = q.data() + row * d, *gradient = g.data() + row * e;
    double* out = r.out.data() + row * e;
    std::vector<double> p(seen);
    for (int64_t j = 0; j < seen; ++j)
      p[j] = scale * dot(query, k.data() + (first_key + j) * d, d) + (c.mask ? mask[row * keys + j] : 0);
    r.log_sum_exp.push_back(softmax(p));
    for (int64_t j = 0; j < seen; ++j) add_scaled(out, p[j], v.data() + (first_key + j) * e, e);
    const double expected = dot(gradient, out, e);
    for (int64_t j = 0, key = first_key; j < seen; ++j, ++key) {
      const double score_gradient = scale * p[j] * (dot(gradient, v.data() + key * e, e) - expected);
      add_scaled(r.q_gradient.data() + row * d, score_gradient, k.data() + key * d, d);
      add_scaled(r.k_gradient.data() + key * d, score_gradient, query, d);
      add_scaled(r.v_gradient.data() + key * e, p[j], gradient, e);
    }
  }
  return r;
}

class Attention : public OnEachTarget {
 protected:
  /// `sizes` holds B, H, L, S, D and E.
  Case make(const Ints& sizes, bool causal, bool masked) {
    const auto operand = [&](int rows, int columns) {
      return Operand({sizes[0], sizes[1], sizes[rows], sizes[columns]}, random, any_layout());
    };
    return {operand(2, 4), operand(3, 4),       operand(3, 5),
            operand(2, 5), Operand({}, random), masked ? std::optional(operand(2, 3)) : std::nullopt,
            causal};
  }

  void check(const Case& c, bool backward = true, double tolerance = 2e-5) {
    SCOPED_TRACE(
        fmt::format("q {}, v {}, causal {}, masked {}", c.q.sizes, c.v.sizes, c.causal, c.mask.has_value()));
    const auto output = [&](const Ints& sizes) { return Operand(sizes, random, Layout::Permuted); };
    const Operand out = output(c.gradient.sizes),
                  log_sum_exp = output({c.q.sizes[0], c.q.sizes[1], c.q.sizes[2], 1});
    std::vector<Array> inputs = {c.q, c.k, c.v, c.scale};
    if (c.mask) inputs.push_back(*c.mask);
    const Results expected = reference(c);
    run(attention, inputs, {out, log_sum_exp}, {c.causal});
    EXPECT_TRUE(is_close(out, expected.out, tolerance));
    EXPECT_TRUE(is_close(log_sum_exp, expected.log_sum_exp, tolerance));
    if (!backward) return;

    const Operand q_gradient = output(c.q.sizes), k_gradient = output(c.k.sizes),
                  v_gradient = output(c.v.sizes);
    inputs.insert(inputs.begin(), {c.gradient, out, log_sum_exp});
    run(attention_backward, inputs, {q_gradient, k_gradient, v_gradient}, {c.causal});
    EXPECT_TRUE(is_close(q_gradient, expected.q_gradient, 5 * tolerance));
    EXPECT_TRUE(is_close(k_gradient, expected.k_gradient, 5 * tolerance));
    EXPECT_TRUE(is_close(v_gradient, expected.v_gradient, 5 * tolerance));
  }
};

TEST_P(Attention, TakesAnyStridesAndSizes) {
  for (int round = 0; round < 120; ++round) {
    const auto size = [&] { return between(0, 3) ? between(1, 35) : between(0, 3); };
    check(make({between(1, 2), between(1, 2), size(), size(), size(), size()}, between(0, 1), between(0, 1)));
  }
  check(make({0, 2, 5, 5, 4, 4}, false, false));
}

TEST_P(Attention, SpansSeveralBlocks) {
  for (const bool causal : {false, true}) {
    check(make({1, 1, 210, 200, 8, 5}, causal, true));
    check(make({1, 2, 70, 230, 3, 17}, causal, false));
    check(make({2, 3, 1, 300, 48, 48}, causal, true));
  }
}

TEST_P(Attention, GivesZerosForARowThatSeesNothing) {
  for (const int64_t queries : {2, 20}) {
    Case c = make({1, 1, queries, 200, 8, 8}, false, false);
    c.mask = Operand({1, 1, queries, 200}, random);
    for (int64_t key = 0; key < 200; ++key) {
      c.mask->set(Ints{0, 0, 1, key}, -INFINITY);
      if (key < 150) c.mask->set(Ints{0, 0, 0, key}, -INFINITY);  // Whole blocks pass before it sees a key.
    }
    check(c);
  }
}

TEST_P(Attention, StaysFiniteWhenScoresAreLarge) {
  for (const int64_t queries : {1, 20}) {
    Case c = make({1, 2, queries, 200, 8, 8}, false, false);
    c.scale.fill(100);
    check(c, false, 2e-4);
  }
}

TEST_P(Attention, GivesNanOnlyInRowsWithNanOrInfiniteScores) {
  for (const int64_t queries : {3, 20}) {
    Case c = make({1, 1, queries, 120, 8, 8}, false, false);
    c.mask = Operand({1, 1, queries, 120}, random);
    c.mask->set(Ints{0, 0, 0, 7}, NAN);
    c.mask->set(Ints{0, 0, 2, 110}, INFINITY);
    check(c, false);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Attention, testing::ValuesIn(OnEachTarget::targets()), OnEachTarget::name);

}  // namespace
}  // namespace rushlight::cpu
