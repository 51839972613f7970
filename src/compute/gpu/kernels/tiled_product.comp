// A product with many tokens, over reordered weights and inputs. The chains run one after another.

#include "compute/gpu/kernels/product.glsl"
#include "compute/gpu/kernels/tile.glsl"

CONSTANT uint kStepGroups = kStep / 2u;

Address own_inputs;
Address own_weights;
uvec4 fetched_inputs[2];
uvec4 fetched_weights[2];
vec4 totals[16];

// `group` counts on through the chains. A chain's last step may fetch groups of the next, which it
// does not use.
FUNCTION void Fetch(uint group) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    fetched_inputs[i] = Load4(WordAt(own_inputs, group * 2u * kTileTokens) + i * 16u * kThreads);
    fetched_weights[i] = Load4(WordAt(own_weights, group * kTileOutputs) + i * 16u * kThreads);
  }
}

FUNCTION void StoreTerms(uint step) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    token_terms[TokenTerm(step, Thread() / 16u + 8u * i) + Thread() % 16u] =
        FromBits4(fetched_inputs[i]);
    uvec4 pairs = fetched_weights[i];
    uint first = OutputTerm(step, 2u * (Thread() / 32u + 4u * i)) + Thread() % 32u;
    output_terms[first] =
        vec4(FirstBf16(pairs[0]), FirstBf16(pairs[1]), FirstBf16(pairs[2]), FirstBf16(pairs[3]));
    output_terms[first + kOutputPitch] = vec4(SecondBf16(pairs[0]), SecondBf16(pairs[1]),
                                              SecondBf16(pairs[2]), SecondBf16(pairs[3]));
  }
}

FUNCTION void WriteQuad(Address result, uint row, vec4 values) {
  Address at = WordAt(result, row);
  if (row + 4u <= args.rows && at % 16u == 0u && args.encoding != kInt8) {
    StoreFloats(at, values);
    return;
  }
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    if (row + i < args.rows) StoreFloat(WordAt(at, i), WithRowScale(row + i, values[i]));
  }
}

FUNCTION void main() {
  LoadProduct();
  if (GroupX() * kTileTokens >= product.tokens) return;
  uint first_token = GroupX() * kTileTokens + FirstToken();
  bool has_work = first_token < product.tokens;
  own_inputs = WordAt(ReorderedInputs(GroupX()), 4u * Thread());
  own_weights = WordAt(ReorderedWeights(GroupY()), 4u * Thread());
  Fetch(0u);

  // Adding the first chain to -0 leaves it as it is.
  uint minus_zero = 0x80000000u;
  UNROLL for (uint i = 0u; i < 16u; ++i) {
    totals[i] = FromBits4(uvec4(minus_zero, minus_zero, minus_zero, minus_zero));
  }
  uint step = 0u;
  uint group = 0u;
  ROLLED for (uint chain = 1u; chain <= kChains; ++chain) {
    ClearSums();
    ROLLED for (; group < chain * args.groups; ++step) {
      uint groups = min(kStepGroups, chain * args.groups - group);
      group += groups;
      StoreTerms(step);
      barrier();
      Fetch(group);
      if (has_work && groups == kStepGroups) {
        MultiplyStep(step);
      } else if (has_work) {
        ROLLED for (uint term = 0u; term < 2u * groups; ++term) {
          ReadTerm(step, term);
          UNROLL for (uint token = 0u; token < 8u; ++token) AddTerm(token);
        }
      }
    }
    UNROLL for (uint i = 0u; i < 64u; ++i) {
      totals[i / 4u][i % 4u] = Add(totals[i / 4u][i % 4u], sums[i / 4u][i % 4u]);
    }
  }

  UNROLL_FOR_SPEED for (uint token = 0u; token < 8u; ++token) {
    if (first_token + token >= product.tokens) return;
    Address result = ResultOf(first_token + token);
    UNROLL for (uint quad = 0u; quad < 2u; ++quad) {
      WriteQuad(result, GroupY() * kTileOutputs + FirstOutput(quad), totals[2u * token + quad]);
    }
  }
}
