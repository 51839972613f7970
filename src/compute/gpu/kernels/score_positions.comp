// Backend::ScorePositions, for one token (along x) and one half (along z) of a block (along y).
//
// A token's 32 heads would leave half of tile.glsl's tile empty, so this tile has 32 heads, and a
// thread makes the dot products of one chain's heads with four keys. Its steps are longer too, and
// take whole cache lines of the keys, which lie far apart.

ARGUMENTS(ScorePositionsArguments);

CONSTANT uint kTileChains = 4;
CONSTANT uint kTileHeads = kTileChains * kChainHeads;
CONSTANT uint kLanes = kThreads / kTileChains;
CONSTANT uint kOwnKeys = kTileOutputs / kLanes;

// Terms come through shared memory a step at a time, while the next step is fetched.
CONSTANT uint kStep = 32;
CONSTANT uint kStepQuads = kStep / 4u;
CONSTANT uint kFetchedKeys = kTileOutputs * kStepQuads / kThreads;
CONSTANT uint kFetchedHeads = kTileHeads * kStep / kThreads;
// The gaps put neighbouring keys, and neighbouring terms of the queries, in different banks.
CONSTANT uint kKeyStride = kStepQuads + 1u;
CONSTANT uint kTermStride = kTileHeads / 4u + 1u;
SHARED(vec4, key_quads, kTileOutputs* kKeyStride);  // [key, quad of terms]
SHARED(vec4, query_quads, kStep* kTermStride);      // [term, quad of heads]
SHARED(float, chains, kTileChains* kTileOutputs);

Address first_key;
uint visible;
uvec4 fetched_keys[kFetchedKeys];
float fetched_queries[kFetchedHeads];
float dots[kChainHeads * kOwnKeys];

// Neighbouring threads share an operand, which halves the reads of shared memory.
FUNCTION uint OwnChain() { return Thread() % 2u + Thread() / (2u * kLanes) * 2u; }
FUNCTION uint OwnKey(uint index) { return Thread() / 2u % kLanes + index * kLanes; }

// A thread fetches four terms of some keys, and one term of some heads.
FUNCTION uint FetchedKey(uint index) { return (Thread() + index * kThreads) / kStepQuads; }
FUNCTION uint FetchedQuad() { return Thread() % kStepQuads; }
FUNCTION uint FetchedHead(uint index) { return Thread() / kStep * kFetchedHeads + index; }
FUNCTION uint FetchedTerm() { return Thread() % kStep; }

// Keys and heads beyond the last repeat it.
FUNCTION void Fetch(uint first_head, uint step) {
  UNROLL for (uint i = 0u; i < kFetchedKeys; ++i) {
    Address key = WordAt(first_key, min(FetchedKey(i), visible - 1u) * args.entry_words);
    fetched_keys[i] = FetchFour(key, step * kStep + 4u * FetchedQuad(), args.is_bf16 != 0u);
  }
  UNROLL for (uint i = 0u; i < kFetchedHeads; ++i) {
    uint head = min(first_head + FetchedHead(i), args.heads - 1u);
    fetched_queries[i] = LoadFloat(
        ValueAt(args.queries, GroupX(), head * args.head_dim + step * kStep + FetchedTerm()));
  }
}

FUNCTION void StoreKeys(bool is_bf16) {
  UNROLL for (uint i = 0u; i < kFetchedKeys; ++i) {
    key_quads[FetchedKey(i) * kKeyStride + FetchedQuad()] =
        WidenFour(fetched_keys[i], 4u * FetchedQuad(), is_bf16);
  }
}

FUNCTION void StoreFetched() {
  // One branch is cheaper than a choice for each value.
  if (args.is_bf16 != 0u) {
    StoreKeys(true);
  } else {
    StoreKeys(false);
  }
  UNROLL for (uint i = 0u; i < kFetchedHeads; i += 4u) {
    query_quads[FetchedTerm() * kTermStride + FetchedHead(i) / 4u] =
        vec4(fetched_queries[i], fetched_queries[i + 1u], fetched_queries[i + 2u],
             fetched_queries[i + 3u]);
  }
}

// It goes to and fro, as MultiplyTerm in tile.glsl does.
FUNCTION void MultiplyQuad(uint quad) {
  vec4 keys[kOwnKeys];
  UNROLL for (uint i = 0u; i < kOwnKeys; ++i) keys[i] = key_quads[OwnKey(i) * kKeyStride + quad];
  UNROLL_FOR_SPEED for (uint term = 0u; term < 4u; ++term) {
    vec4 queries[2];
    UNROLL for (uint i = 0u; i < 2u; ++i) {
      queries[i] = query_quads[(4u * quad + term) * kTermStride + 2u * OwnChain() + i];
    }
    UNROLL for (uint i = 0u; i < kOwnKeys * kChainHeads; ++i) {
      uint key = i / kChainHeads;
      uint head = key % 2u == 0u ? i % kChainHeads : kChainHeads - 1u - i % kChainHeads;
      uint at = head * kOwnKeys + key;
      dots[at] = Fma(queries[head / 4u][head % 4u], keys[key][term], dots[at]);
    }
  }
}

FUNCTION void MakeDots(uint first_head) {
  Fetch(first_head, 0u);
  UNROLL for (uint i = 0u; i < kChainHeads * kOwnKeys; ++i) dots[i] = 0.0f;
  uint steps = args.head_dim / kStep;
  ROLLED for (uint step = 0u; step < steps; ++step) {
    StoreFetched();
    barrier();
    Fetch(first_head, min(step + 1u, steps - 1u));
    if (first_head + OwnChain() * kChainHeads < args.heads) {
      UNROLL_FOR_SPEED for (uint quad = 0u; quad < kStepQuads; ++quad) MultiplyQuad(quad);
    }
    barrier();
  }
}

FUNCTION void RunChains(uint first_head) {
  uint first = first_head + OwnChain() * kChainHeads;
  float gates[kChainHeads];
  UNROLL for (uint head = 0u; head < kChainHeads; ++head) {
    gates[head] = LoadFloat(ValueAt(args.gates, GroupX(), min(first + head, args.heads - 1u)));
  }
  UNROLL for (uint key = 0u; key < kOwnKeys; ++key) {
    float chain = 0.0f;
    UNROLL for (uint head = 0u; head < kChainHeads; ++head) {
      float longer = Fma(gates[head], Larger(dots[head * kOwnKeys + key], 0.0f), chain);
      chain = first + head < args.heads ? longer : chain;
    }
    chains[OwnChain() * kTileOutputs + OwnKey(key)] = chain;
  }
}

FUNCTION void main() {
  uint first_position = GroupY() * kBlockPositions + GroupZ() * kTileOutputs;
  uint end = args.first_position + GroupX() + 1u;
  if (end <= first_position) return;
  visible = min(end - first_position, kTileOutputs);
  first_key = WordAt(LoadAddress(WordAt(args.blocks, 2u * GroupY())),
                     GroupZ() * kTileOutputs * args.entry_words + args.key_word);

  float score = 0.0f;  // Of key Thread().
  ROLLED for (uint first_head = 0u; first_head < args.heads; first_head += kTileHeads) {
    MakeDots(first_head);
    RunChains(first_head);
    barrier();
    UNROLL for (uint i = 0u; i < kTileChains; ++i) {
      uint head = first_head + i * kChainHeads;
      float chain = chains[i * kTileOutputs + Thread()];
      if (head < args.heads) score = head == 0u ? chain : Add(score, chain);
    }
  }
  if (Thread() < visible) {
    StoreFloat(ValueAt(args.scores, GroupX(), first_position + Thread()), score);
  }
}
