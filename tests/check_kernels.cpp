// The kernels against plain loops, for a processor that has no Python at hand: see scripts/harden.
#include <cmath>
#include <cstdio>
#include <random>

#include "runtime/gram_sum.hpp"
#include "runtime/row_program.hpp"

using namespace fastcast;

static std::mt19937 generator;
static int checks, failures;

template <class T>
static Buffer<T> random_values(Index n) {
  Buffer<T> values(n + kWidestVector);
  for (T& value : values) value = std::uniform_real_distribution<T>(-1, 1)(generator);
  return values;
}

static void expect_close(double actual, double expected, double tolerance) {
  ++checks;
  failures += !(std::abs(actual - expected) <= tolerance);
}

static double activated(Activation activation, double z) {
  const double all[]{z, std::max(z, 0.0), std::tanh(z), 1 / (1 + std::exp(-z)), std::sin(z)};
  return all[static_cast<int>(activation)];
}

// With no nodes, a polynomial of degree 2.
template <class T>
static void check_rows(const Table& table, Index rows, Index n, Index nodes, Index outputs,
                       Activation activation) {
  RowProgram<T> p;
  p.table = &table, p.inputs = n, p.outputs = outputs, p.is_polynomial = !nodes,
  p.activation = activation;
  p.center = random_values<T>(n), p.gain = random_values<T>(n), p.offset = random_values<T>(n);
  const Buffer<T> weights = random_values<T>(n * nodes), bias = random_values<T>(nodes);
  p.hidden = {weights.data(), bias.data(), n, nodes, p.kernels().panel};
  p.features = n + nodes;
  if (!nodes) p.stems.push_back({0, 0, n});
  for (Index i = 0; !nodes && i < n; p.features += n - i++) {
    p.runs.push_back({i, i, p.features, n - i});
    p.stems.push_back({0, i, i});
  }
  p.readout = random_values<T>((1 + p.features) * outputs);
  const Buffer<T> x = random_values<T>(rows * n);
  Buffer<T> out(rows * p.width());
  failures += !p.run({x.data(), rows, n, n, 1}, out.data(), p.width(), 2);
  for (Index row = 0; row < rows; ++row) {
    std::vector<double> terms{1};
    for (Index j = 0; j < n; ++j)
      terms.push_back((x[row * n + j] - p.center[j]) * p.gain[j] + p.offset[j]);
    for (Index i = 1; !nodes && i <= n; ++i) {
      for (Index j = i; j <= n; ++j) terms.push_back(terms[i] * terms[j]);
    }
    for (Index node = 0; node < nodes; ++node) {
      double z = bias[node];
      for (Index j = 0; j < n; ++j) z += terms[1 + j] * weights[j * nodes + node];
      terms.push_back(activated(activation, z));
    }
    for (Index k = 0; k < p.width(); ++k) {
      double expected = outputs ? 0 : terms[1 + k];
      for (Index t = 0; outputs && t <= p.features; ++t) {
        expected += terms[t] * p.readout[nodes ? k * (1 + p.features) + t : t * outputs + k];
      }
      expect_close(out[row * p.width() + k], expected, sizeof(T) == 8 ? 1e-13 : 5e-5);
    }
  }
}

static void check_gram(const Table& table, Index rows, Index n) {
  const Buffer<double> x = random_values<double>(rows * n), shift(n);
  GramSum sum(table, n + 1);
  sum.add({{x.data(), rows, n - 1, n, 1}, {x.data() + n - 1, rows, 1, n, 1}, shift.data(), nullptr},
          2);
  Buffer<double> gram((n + 1) * (n + 1));
  sum.copy_to(gram.data());
  for (Index at = 0; at < n * n; ++at) {
    double expected = 0;
    for (Index row = 0; row < rows; ++row) expected += x[row * n + at / n] * x[row * n + at % n];
    expect_close(gram[at / n * (n + 1) + at % n], expected, 1e-11);
  }
}

int main() {
  for (const std::string& name : instruction_sets()) {
    const Table& table = table_for(name);
    for (Index trial = 0; trial < 600; ++trial) {
      const Index rows = 1 + generator() % 70, n = 1 + generator() % 13;
      const Index nodes = trial % 3 ? 1 + generator() % 70 : 0,
                  outputs = trial % 2 * (1 + generator() % 9);
      check_rows<float>(table, rows, n, nodes, outputs, static_cast<Activation>(trial % 5));
      check_rows<double>(table, rows, n, nodes, outputs, static_cast<Activation>(trial % 5));
    }
    for (const Index n : {2, 7, 8, 25, 60}) check_gram(table, 501, n);
    std::printf("%s: %d checks, %d failures\n", name.c_str(), checks, failures);
  }
  return failures != 0;
}
