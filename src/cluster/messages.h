#pragma once

// The protocol between ranks. Each worker first sends rank 0 a Hello, or a Failure. For each routed
// layer rank 0 sends it a LayerRequest, a Prediction and, if it has experts to run, all Inputs. It
// answers with Outputs, and last with a Report or a Failure, which CancelLayer makes it send early.

#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "compute/arithmetic_version.h"
#include "open/weights_mark.h"
#include "weights/experts/local_experts.h"

namespace deltafin::cluster {

struct Hello {
  uint64_t arithmetic_version = kArithmeticVersion;
  uint64_t identity = 0;
  WeightsMark mark;
  uint64_t fingerprint = 0;
  bool is_verified = false;
  std::string share;
  std::string device;

  static auto Fields(auto& of) {
    return std::tie(of.arithmetic_version, of.identity, of.mark, of.fingerprint, of.is_verified,
                    of.share, of.device);
  }
};

struct Failure {
  ErrorKind kind = ErrorKind::kIo;
  std::string text;

  static auto Fields(auto& of) { return std::tie(of.kind, of.text); }
};

// Each expert's uses in earlier runs.
struct SavedUses {
  std::vector<uint32_t> uses;

  static auto Fields(auto& of) { return std::tie(of.uses); }
};

// Starts a layer. It carries every rank's routes, so that all caches see the same heat.
struct LayerRequest {
  uint64_t layer = 0;
  std::vector<uint32_t> routes;
  std::vector<RowRun> runs;
  std::vector<uint32_t> own;  // The numbers of the experts that the rank is to run, in order.

  static auto Fields(auto& of) { return std::tie(of.layer, of.routes, of.runs, of.own); }
};

// The next layer's predicted routes, and the experts among them that the rank may prefetch.
struct Prediction {
  std::vector<uint32_t> routes;
  std::vector<uint32_t> own;

  static auto Fields(auto& of) { return std::tie(of.routes, of.own); }
};

// The next rows of the layer's expert inputs.
struct Inputs {
  std::span<const float> values;

  static auto Fields(auto& of) { return std::tie(of.values); }
};

struct Outputs {
  std::span<const uint32_t> choices;
  std::span<const float> values;  // [choices, expert width]

  static auto Fields(auto& of) { return std::tie(of.choices, of.values); }
};

struct TimedWork {
  double amount = 0;
  double seconds = 0;
};

// A rank's counters, timings and cache contents after its part of a layer.
struct Report {
  static constexpr size_t kLayersAhead = 2;

  ExpertCounts counts;  // Since the start.
  TimedWork reading;    // In experts.
  TimedWork running;    // In units of WorkOf.
  // [kLayersAhead, experts] for the next routed layers, wrapping round to the first.
  std::vector<Readiness> readiness;

  static auto Fields(auto& of) { return std::tie(of.counts, of.reading, of.running, of.readiness); }
};

struct CancelLayer {
  static auto Fields(auto& /*of*/) { return std::tie(); }
};

using Message = std::variant<Hello, Failure, SavedUses, LayerRequest, Prediction, Inputs, Outputs,
                             Report, CancelLayer>;

Bytes Encode(const Message& message);
// The result's spans point into `bytes`. Throws kUnsupported if another version wrote them.
Message Decode(const Bytes& bytes);

size_t RowsPerMessage(size_t width);

}  // namespace deltafin::cluster
