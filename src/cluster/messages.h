#pragma once

// What ranks tell each other. Each rank greets rank 0, or says why it cannot start. For each routed
// layer rank 0 then sends it an Order, Prediction and, if it has experts to run, all Inputs. It
// answers with Outputs, and last with a Report or a Failure. After CallOff it gives that last
// answer early.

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

struct Greeting {
  uint64_t arithmetic_version = kArithmeticVersion;
  uint64_t identity = 0;
  WeightsMark mark;
  uint64_t fingerprint = 0;
  bool is_verified = false;
  std::string share;
  std::string arithmetic;  // Of its experts.
  std::string device;

  static auto Fields(auto& of) {
    return std::tie(of.arithmetic_version, of.identity, of.mark, of.fingerprint, of.is_verified,
                    of.share, of.arithmetic, of.device);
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

// It has all routes, and not only the rank's own, so that every cache sees the same heat.
struct Order {
  uint64_t layer = 0;
  std::vector<uint32_t> routes;
  std::vector<RowRun> runs;
  std::vector<uint32_t> own;  // The numbers of the experts that the rank is to run, in order.

  static auto Fields(auto& of) { return std::tie(of.layer, of.routes, of.runs, of.own); }
};

// As in an Order, for the next layer.
struct Prediction {
  std::vector<uint32_t> routes;
  std::vector<uint32_t> own;

  static auto Fields(auto& of) { return std::tie(of.routes, of.own); }
};

// The next rows.
struct Inputs {
  std::span<const float> values;

  static auto Fields(auto& of) { return std::tie(of.values); }
};

struct Outputs {
  std::span<const uint32_t> choices;
  std::span<const float> values;  // A row for each.

  static auto Fields(auto& of) { return std::tie(of.choices, of.values); }
};

struct Effort {
  double amount = 0;
  double seconds = 0;
};

// How a rank's part of a layer went.
struct Report {
  static constexpr size_t kLayersAhead = 2;

  ExpertCounts counts;  // Since the start.
  Effort reading;       // In experts.
  Effort running;       // In units of WorkOf.
  // For the experts of the layers that come next, going round to the first routed one.
  std::vector<Readiness> readiness;

  static auto Fields(auto& of) { return std::tie(of.counts, of.reading, of.running, of.readiness); }
};

struct CallOff {
  static auto Fields(auto& /*of*/) { return std::tie(); }
};

using Message =
    std::variant<Greeting, Failure, SavedUses, Order, Prediction, Inputs, Outputs, Report, CallOff>;

Bytes Encode(const Message& message);
// Its spans lie in `bytes`. Throws kUnsupported if another version of the program wrote them.
Message Decode(const Bytes& bytes);

// How many rows of that width go into one message.
size_t RowsPerMessage(size_t width);

}  // namespace deltafin::cluster
