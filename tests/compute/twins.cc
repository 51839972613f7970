#include "compute/twins.h"

#include <algorithm>
#include <cfloat>
#include <numbers>
#include <numeric>

#include "compute/backend.h"

namespace deltafin::twin {
namespace {

using Vector = std::vector<Estimate>;

template <typename Cell>
Estimates Tabulate(size_t count, size_t width, const Cell& cell) {
  Estimates table(count, width);
  for (size_t row = 0; row < count; ++row) {
    for (size_t column = 0; column < width; ++column) table(row, column) = cell(row, column);
  }
  return table;
}

template <typename Element>
Vector Collect(size_t count, const Element& element) {
  return Tabulate(1, count, [&](size_t, size_t i) { return element(i); }).values;
}

Estimate SumOfSquares(const Vector& x) {
  return Sum(x.size(), [&](size_t i) { return x[i] * x[i]; });
}

Estimate RootMeanSquare(const Vector& x, float eps) {
  return Sqrt(SumOfSquares(x) / x.size() + eps);
}

Vector Softmax(const Vector& scores) {
  double peak = scores[0].value;
  for (const Estimate& score : scores) peak = std::max(peak, score.value);
  const Vector powers = Collect(scores.size(), [&](size_t i) { return Exp(scores[i] - peak); });
  const Estimate total = Sum(powers.size(), [&](size_t i) { return powers[i]; });
  return Collect(powers.size(), [&](size_t i) { return powers[i] / total; });
}

// Convolves q (0), k (1) or v (2), and updates its history in the state.
Estimates Convolve(const KdaShape& shape, const KdaData& data, size_t which, const HostRows& fresh,
                   Estimates& state) {
  const size_t kept = shape.conv_taps - 1;
  const auto history = state.values.begin() + shape.matrix_values() + which * kept * shape.width();
  const Estimates inputs = Tabulate(kept + fresh.count, shape.width(), [&](size_t t, size_t c) {
    return t < kept ? history[t * shape.width() + c] : fresh(t - kept, c);
  });
  std::ranges::copy(inputs.Slice(fresh.count, kept).values, history);
  return Tabulate(fresh.count, shape.width(), [&](size_t t, size_t c) {
    const Estimate y = Sum(shape.conv_taps, [&](size_t tap) {
      return data.conv(which * shape.conv_taps + tap, c) * inputs(t + tap, c);
    });
    return y * Sigmoid(y);
  });
}

Vector Normalize(const Vector& x) {
  const Estimate length = Sqrt(SumOfSquares(x) + 1e-6);
  return Collect(x.size(), [&](size_t i) { return x[i] / length; });
}

}  // namespace

Estimates Add(const Estimates& x, const Estimates& sum) {
  return Tabulate(x.count, x.width, [&](size_t r, size_t c) { return sum(r, c) + x(r, c); });
}

Estimates GateWithSigmoid(const Estimates& gate, const Estimates& x) {
  return Tabulate(x.count, x.width,
                  [&](size_t r, size_t c) { return x(r, c) * Sigmoid(gate(r, c)); });
}

Estimates Activate(const Activation& activation, const Estimates& gate, const Estimates& up) {
  const auto capped = [&](Estimate x, float cap) {
    return activation.kind == Activation::Kind::kSitu ? cap * Tanh(x / cap) : x;
  };
  return Tabulate(gate.count, gate.width, [&](size_t r, size_t c) {
    return capped(gate(r, c), activation.gate_cap) * Sigmoid(gate(r, c)) *
           capped(up(r, c), activation.up_cap);
  });
}

Estimates RmsNorm(const Estimates& x, const HostRows& weight, float eps) {
  const Vector roots =
      Collect(x.count, [&](size_t r) { return RootMeanSquare(x.Slice(r, 1).values, eps); });
  return Tabulate(x.count, x.width,
                  [&](size_t r, size_t c) { return weight(0, c) * x(r, c) / roots[r]; });
}

Estimates LayerNorm(const Estimates& x, const HostRows& weight, const HostRows& bias, float eps) {
  const Vector means = Collect(
      x.count, [&](size_t r) { return Sum(x.width, [&](size_t c) { return x(r, c); }) / x.width; });
  const Estimates centred =
      Tabulate(x.count, x.width, [&](size_t r, size_t c) { return x(r, c) - means[r]; });
  const Estimates scaled = RmsNorm(centred, weight, eps);
  return Tabulate(x.count, x.width, [&](size_t r, size_t c) { return scaled(r, c) + bias(0, c); });
}

Estimates MixResiduals(std::span<const HostRows> candidates, const HostRows& probe, float eps) {
  Estimates out(candidates[0].count, probe.width);
  for (size_t r = 0; r < out.count; ++r) {
    const Vector shares = Softmax(Collect(candidates.size(), [&](size_t j) {
      const Vector x = Estimates(candidates[j].Slice(r, 1)).values;
      return Sum(x.size(), [&](size_t c) { return probe(0, c) * x[c]; }) / RootMeanSquare(x, eps);
    }));
    for (size_t c = 0; c < out.width; ++c) {
      out(r, c) = Sum(shares.size(), [&](size_t j) { return shares[j] * candidates[j](r, c); });
    }
  }
  return out;
}

Estimates MatMul(const HostMatrix& weights, const Estimates& x) {
  Estimates out(x.count, weights.shape.rows);
  for (size_t o = 0; o < out.width; ++o) {
    const Vector row = Collect(x.width, [&](size_t c) { return weights(o, c); });
    for (size_t r = 0; r < x.count; ++r) {
      out(r, o) = Sum(x.width, [&](size_t c) { return row[c] * x(r, c); });
    }
  }
  return out;
}

Estimates RunKda(const KdaShape& shape, const KdaData& data, Estimates& state) {
  const size_t dim = shape.head_dim;
  const Estimates all_q = Convolve(shape, data, 0, data.q, state);
  const Estimates all_k = Convolve(shape, data, 1, data.k, state);
  const Estimates all_v = Convolve(shape, data, 2, data.v, state);
  Estimates out(data.q.count, shape.width());
  for (size_t t = 0; t < out.count; ++t) {
    for (size_t head = 0; head < shape.heads; ++head) {
      const size_t first = head * dim;
      const auto s = [&](size_t a, size_t b) -> Estimate& {
        return state(0, (first + a) * dim + b);
      };
      const Vector q = Normalize(Collect(dim, [&](size_t a) { return all_q(t, first + a); }));
      const Vector k = Normalize(Collect(dim, [&](size_t a) { return all_k(t, first + a); }));
      const Estimate rate = data.decay_rate(0, head);
      for (size_t a = 0; a < dim; ++a) {
        const Estimate x = Estimate(data.decay(t, first + a)) + data.decay_bias(0, first + a);
        const Estimate decay = Exp(shape.lower_bound ? *shape.lower_bound * Sigmoid(rate * x)
                                                     : -rate.value * Softplus(x));
        for (size_t b = 0; b < dim; ++b) s(a, b) = decay * s(a, b);
      }
      const Estimate beta = Sigmoid(data.beta(t, head));
      Estimates o(1, dim);
      for (size_t b = 0; b < dim; ++b) {
        const Estimate recalled = Sum(dim, [&](size_t a) { return k[a] * s(a, b); });
        const Estimate error = beta * (all_v(t, first + b) - recalled);
        for (size_t a = 0; a < dim; ++a) s(a, b) = s(a, b) + k[a] * error;
        o(0, b) = Sum(dim, [&](size_t a) { return q[a] * s(a, b); }) / Sqrt(dim);
      }
      std::ranges::copy(RmsNorm(o, data.norm, shape.norm_eps).values, &out(t, first));
    }
  }
  return out;
}

Estimates AbsorbQueries(const MlaShape& shape, const HostMatrix& expansion,
                        const Estimates& queries) {
  return Tabulate(queries.count, shape.heads * shape.cache_dim(), [&](size_t r, size_t column) {
    const size_t head = column / shape.cache_dim();
    const size_t c = column % shape.cache_dim();
    const Estimate* query = &queries(r, head * shape.query_dim());
    if (c >= shape.latent_dim) return query[shape.key_dim + c - shape.latent_dim];
    return Sum(shape.key_dim, [&](size_t i) {
      return query[i] * expansion(head * (shape.key_dim + shape.value_dim) + i, c);
    });
  });
}

Estimates Attend(const MlaShape& shape, const Estimates& queries, const HostRows& cache) {
  Estimates out(queries.count, shape.heads * shape.latent_dim);
  for (size_t r = 0; r < out.count; ++r) {
    const size_t seen = cache.count - queries.count + r + 1;
    for (size_t head = 0; head < shape.heads; ++head) {
      const Estimate* query = &queries(r, head * shape.cache_dim());
      const Vector shares = Softmax(Collect(seen, [&](size_t j) {
        return Sum(shape.cache_dim(), [&](size_t c) { return query[c] * cache(j, c); }) /
               Sqrt(shape.query_dim());
      }));
      for (size_t c = 0; c < shape.latent_dim; ++c) {
        out(r, head * shape.latent_dim + c) =
            Sum(seen, [&](size_t j) { return shares[j] * cache(j, c); });
      }
    }
  }
  return out;
}

Estimates ScorePositions(const MlaShape& shape, const HostRows& queries, const HostRows& gates,
                         const HostRows& cache) {
  const size_t dim = shape.indexer.head_dim;
  return Tabulate(queries.count, cache.count, [&](size_t r, size_t j) {
    if (j > cache.count - queries.count + r) return Estimate();
    const float* key = &cache(j, shape.cache_dim());
    return Sum(shape.indexer.heads, [&](size_t head) {
      const float* query = &queries(r, head * dim);
      Estimate dot = Sum(dim, [&](size_t c) { return Estimate(query[c]) * key[c]; });
      if (dot.value < 0) dot.value = 0;
      return gates(r, head) * dot;
    });
  });
}

Positions ChoosePositions(const HostRows& scores, size_t count) {
  Positions chosen(scores.count, count);
  for (size_t r = 0; r < scores.count; ++r) {
    const float* row = &scores(r, 0);
    std::vector<double> merits(row, row + scores.width - scores.count + r + 1);
    for (double& merit : merits) {
      if (std::abs(merit) < FLT_MIN) merit = 0;
      merit = std::isnan(merit) ? HUGE_VAL : std::min(merit, DBL_MAX);
    }
    std::vector<double> best = merits;
    std::nth_element(best.begin(), best.end() - count, best.end());
    const double least = *(best.end() - count);
    size_t ties = std::count(best.end() - count, best.end(), least);
    for (size_t j = merits.size(), left = count; left > 0;) {
      const double merit = merits[--j];
      if (merit < least || (merit == least && ties == 0)) continue;
      if (merit == least) --ties;
      chosen(r, --left) = std::isnan(row[j]) ? kNanPosition : j;
    }
  }
  return chosen;
}

Estimates AttendToChosen(const MlaShape& shape, const Estimates& queries, const Positions& chosen,
                         const HostRows& cache) {
  Estimates out(queries.count, shape.heads * shape.latent_dim);
  for (size_t r = 0; r < out.count; ++r) {
    HostRows gathered(chosen.width, cache.width, kNan);
    for (size_t i = 0; i < chosen.width; ++i) {
      if (chosen(r, i) != kNanPosition)
        std::copy_n(&cache(chosen(r, i), 0), cache.width, &gathered(i, 0));
    }
    std::ranges::copy(Attend(shape, queries.Slice(r, 1), gathered).values, &out(r, 0));
  }
  return out;
}

Estimates AttendToAll(size_t head_dim, const HostRows& queries, const HostRows& keys,
                      const HostRows& values) {
  Estimates out(queries.count, queries.width);
  for (size_t r = 0; r < out.count; ++r) {
    for (size_t first = 0; first < out.width; first += head_dim) {
      const Vector shares = Softmax(Collect(keys.count, [&](size_t j) {
        return Sum(head_dim,
                   [&](size_t c) { return Estimate(queries(r, first + c)) * keys(j, first + c); }) /
               Sqrt(head_dim);
      }));
      for (size_t c = first; c < first + head_dim; ++c)
        out(r, c) = Sum(keys.count, [&](size_t j) { return shares[j] * values(j, c); });
    }
  }
  return out;
}

Estimates ApplyGelu(Gelu kind, const Estimates& x) {
  return Tabulate(x.count, x.width, [&](size_t r, size_t c) {
    const Estimate value = x(r, c);
    if (kind == Gelu::kTanh)
      return value * 0.5 *
             (Tanh(Sqrt(2 / std::numbers::pi) * (value + value * value * value * 0.044715)) + 1);
    const Estimate scaled = value / Sqrt(2);
    const double slope = 2 * std::numbers::inv_sqrtpi * std::exp(-Square(scaled.value));
    return value * 0.5 * (Applied(scaled, std::erf(scaled.value), slope) + 1);
  });
}

Estimates ApplyRope(const Estimates& cos_sin, size_t head_dim, const Estimates& x) {
  return Tabulate(x.count, x.width, [&](size_t r, size_t c) {
    if (c % head_dim < head_dim - cos_sin.width) return x(r, c);
    const size_t pair = (c % head_dim - (head_dim - cos_sin.width)) / 2 * 2;
    const Estimate kept = x(r, c) * cos_sin(r, pair);
    const Estimate crossed = x(r, c ^ 1) * cos_sin(r, pair + 1);
    return c % 2 == 0 ? kept - crossed : kept + crossed;
  });
}

Estimates ExpandValues(const MlaShape& shape, const HostMatrix& expansion,
                       const Estimates& latents) {
  return Tabulate(latents.count, shape.heads * shape.value_dim, [&](size_t r, size_t column) {
    const size_t head = column / shape.value_dim;
    const size_t row = (head + 1) * shape.key_dim + column;
    return Sum(shape.latent_dim, [&](size_t c) {
      return expansion(row, c) * latents(r, head * shape.latent_dim + c);
    });
  });
}

Routes Route(const RouterShape& shape, const HostRows& logits, const HostRows& bias) {
  Routes routes = {{}, Estimates(logits.count, shape.top_k)};
  for (size_t r = 0; r < logits.count; ++r) {
    const Vector scores = Collect(shape.experts, [&](size_t e) { return Sigmoid(logits(r, e)); });
    std::vector<uint32_t> order(shape.experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](uint32_t e) {
      const double biased = scores[e].value + bias(0, e);
      return std::pair(std::isnan(biased) ? -HUGE_VAL : -biased, e);
    });
    const Estimate total = Sum(shape.top_k, [&](size_t i) { return scores[order[i]]; });
    for (size_t i = 0; i < shape.top_k; ++i) {
      routes.experts.push_back(order[i]);
      routes.weights(r, i) =
          shape.scale * scores[order[i]] / (shape.renormalize ? total + 1e-20 : 1);
    }
  }
  return routes;
}

Estimates RunExperts(const Activation& activation, std::span<const Expert> experts,
                     std::span<const uint32_t> routes, const Estimates& x) {
  const size_t top_k = routes.size() / x.count;
  Estimates out(routes.size(), experts[0].down.shape.rows);
  for (size_t choice = 0; choice < routes.size(); ++choice) {
    const Expert& expert = experts[routes[choice]];
    const Estimates row = x.Slice(choice / top_k, 1);
    const Estimates hidden = Activate(activation, MatMul(expert.gate, row), MatMul(expert.up, row));
    std::ranges::copy(MatMul(expert.down, hidden).values, &out(choice, 0));
  }
  return out;
}

Estimates SumExperts(const Estimates& outputs, const HostRows& weights) {
  return Tabulate(weights.count, outputs.width, [&](size_t r, size_t c) {
    return Sum(weights.width,
               [&](size_t i) { return weights(r, i) * outputs(r * weights.width + i, c); });
  });
}

}  // namespace deltafin::twin
