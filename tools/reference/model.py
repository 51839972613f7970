"""The text model, one token at a time, written to be read and not to be fast."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tools.reference.config import Config, IndexerConfig, read_json
from tools.reference.storage import Floats, read_weights

MLA_NORM_EPS = 1e-6  # MLA's two norms ignore the config's epsilon
KDA_UNIT_EPS = 1e-6


class KdaState(NamedTuple):
    history: Floats  # the convolutions' last inputs, [q k v, channel, taps - 1]
    memory: Floats  # [head, key channel, value channel]


class MlaState(NamedTuple):
    keys: Floats  # [head, position, channel]
    values: Floats
    index_keys: Floats  # [position, channel], and empty if attention is dense
    index_margin: float  # by how much the last token's worst chosen position beat the next


# One entry a layer. No array is ever changed, so a state can be continued any number of times.
State = tuple[KdaState | MlaState, ...]


class Route(NamedTuple):
    experts: list[int]  # ascending
    margin: float  # by how much the last chosen expert beat the next; infinite if there is none


class Step(NamedTuple):
    logits: Floats
    sums: list[Floats]  # the running sum after each layer, which DSpark reads
    routes: list[Route]  # one for each MoE layer
    state: State

    @property
    def index_margin(self) -> float:
        margins = (layer.index_margin for layer in self.state if isinstance(layer, MlaState))
        return min(margins, default=math.inf)


def sigmoid(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)  # this form cannot overflow


def softmax(x: Floats) -> Floats:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def rms_norm(x: Floats, weight: Floats, eps: float) -> Floats:
    normed: Floats = weight * x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)
    return normed


def unit_length(x: Floats) -> Floats:
    scaled: Floats = x / np.sqrt((x * x).sum(axis=-1, keepdims=True) + KDA_UNIT_EPS)
    return scaled


@dataclass(frozen=True)
class Weights:
    """The tensors whose names start with a prefix."""

    tensors: dict[str, Floats]
    prefix: str

    def __truediv__(self, module: str) -> "Weights":
        return Weights(self.tensors, f"{self.prefix}{module}.")

    def __getitem__(self, module: str) -> Floats:
        return self.named(f"{module}.weight")

    def named(self, name: str) -> Floats:
        return self.tensors[self.prefix + name]


def index_scores(
    indexer: IndexerConfig, w: Weights, x: Floats, query_latent: Floats, keys: Floats
) -> Floats:
    queries = (w["wq_b"] @ query_latent).reshape(indexer.heads, -1)
    gates = w["weights_proj"] @ x / math.sqrt(indexer.heads)
    scores: Floats = gates @ np.maximum(0, queries @ keys.T / math.sqrt(indexer.head_dim))
    return scores


def choose_positions(scores: Floats, top_k: int) -> tuple[list[int], float]:
    """The best positions, ascending, and their margin. The later one wins a tie.

    Scores are exactly zero in any precision where no head matches, so that tie is not a close call.
    """
    ranked = np.argsort(scores, kind="stable").tolist()
    boundary = scores[ranked[-top_k - 1 :][:2]]
    is_close_call = len(ranked) > top_k and boundary.any()
    return sorted(ranked[-top_k:]), float(np.ptp(boundary)) if is_close_call else math.inf


@dataclass(frozen=True)
class Model:
    config: Config
    weights: Weights

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = Config.parse(read_json(folder / "config.json"))
        return cls(config, Weights(read_weights(folder), config.prefix))

    def empty_state(self) -> State:
        kda, mla = self.config.kda, self.config.mla
        kda_state = KdaState(
            history=np.zeros((3, kda.heads * kda.head_dim, kda.conv_taps - 1)),
            memory=np.zeros((kda.heads, kda.head_dim, kda.head_dim)),
        )
        mla_state = MlaState(
            keys=np.zeros((mla.heads, 0, mla.own_key_dim + mla.shared_key_dim)),
            values=np.zeros((mla.heads, 0, mla.value_dim)),
            index_keys=np.zeros((0, mla.indexer.head_dim if mla.indexer else 0)),
            index_margin=math.inf,
        )
        return tuple(kda_state if i in kda.layers else mla_state for i in range(self.config.layers))

    def step(self, token: int, state: State) -> Step:
        """Runs the token that follows `state` through all layers."""
        config, model = self.config, self.weights / "model"
        running = model["embed_tokens"][token]
        saved: list[Floats] = []
        sums, routes, states = [], [], []
        for i, before in enumerate(state):
            layer = model / f"layers.{i}"

            mixed = self._mix(layer, "self_attention_res", saved, running)
            if config.residual_block and i % config.residual_block == 0:
                saved.append(running)
                running = np.zeros_like(running)
            x = rms_norm(mixed, layer["input_layernorm"], config.eps)
            attended, after = (
                self._kda(layer / "self_attn", x, before)
                if isinstance(before, KdaState)
                else self._mla(layer / "self_attn", x, before)
            )
            states.append(after)
            running = running + attended

            mixed = self._mix(layer, "mlp_res", saved, running)
            x = rms_norm(mixed, layer["post_attention_layernorm"], config.eps)
            if i in config.moe.layers:
                y, route = self._moe(layer / "block_sparse_moe", x)
                routes.append(route)
            else:
                y = self._dense(layer / "mlp", x)
            running = running + y
            sums.append(running)

        mixed = self._mix(model, "output_attn_res", saved, running)
        logits = self.weights["lm_head"] @ rms_norm(mixed, model["norm"], config.eps)
        return Step(logits, sums, routes, tuple(states))

    def _mix(self, w: Weights, name: str, saved: list[Floats], running: Floats) -> Floats:
        """Attention residuals: a softmax blend of the saved vectors and the running sum."""
        if not saved:
            return running
        sources = np.stack([*saved, running])
        keys = rms_norm(sources, w[f"{name}_norm"], self.config.eps)
        return softmax(keys @ w[f"{name}_proj"][0]) @ sources

    def _kda(self, w: Weights, x: Floats, state: KdaState) -> tuple[Floats, KdaState]:
        kda = self.config.kda
        per_head = (kda.heads, kda.head_dim)

        projected = np.stack([w[f"{part}_proj"] @ x for part in "qkv"])
        window = np.concatenate([state.history, projected[:, :, None]], axis=-1)
        taps = np.stack([w[f"{part}_conv1d"][:, 0] for part in "qkv"])
        convolved = (taps * window).sum(axis=-1)
        q, k, v = (convolved * sigmoid(convolved)).reshape(3, *per_head)
        q, k = unit_length(q) / math.sqrt(kda.head_dim), unit_length(k)

        forget = (w["f_b_proj"] @ (w["f_a_proj"] @ x) + w.named("dt_bias")).reshape(per_head)
        rate = np.exp(w.named("A_log").ravel()[: kda.heads, None])  # any further ones are padding
        if kda.gate_lower_bound is None:
            log_decay = -rate * np.logaddexp(0, forget)
        else:
            log_decay = kda.gate_lower_bound * sigmoid(rate * forget)
        beta = sigmoid(w["b_proj"] @ x)

        memory = np.exp(log_decay)[:, :, None] * state.memory
        error = beta[:, None] * (v - np.einsum("ha,hab->hb", k, memory))
        memory += k[:, :, None] * error[:, None, :]
        out = rms_norm(np.einsum("ha,hab->hb", q, memory), w["o_norm"], self.config.eps)

        gate = w["g_proj"] @ x if kda.full_rank_gate else w["g_b_proj"] @ (w["g_a_proj"] @ x)
        return w["o_proj"] @ (out.ravel() * sigmoid(gate)), KdaState(window[:, :, 1:], memory)

    def _mla(self, w: Weights, x: Floats, state: MlaState) -> tuple[Floats, MlaState]:
        """The expanded form, so that it shares no algebra with the engine's absorbed one."""
        mla = self.config.mla
        chosen = list(range(state.keys.shape[1] + 1))
        index_keys, margin = state.index_keys, math.inf
        if mla.query_rank is None:
            q = w["q_proj"] @ x
        else:
            query_latent = rms_norm(w["q_a_proj"] @ x, w["q_a_layernorm"], MLA_NORM_EPS)
            q = w["q_b_proj"] @ query_latent
            if mla.indexer:
                index_keys = np.vstack([index_keys, self._index_key(w / "indexer", x)])
                scores = index_scores(mla.indexer, w / "indexer", x, query_latent, index_keys)
                chosen, margin = choose_positions(scores, mla.indexer.top_k)
        q = q.reshape(mla.heads, -1)

        latent, shared_key = np.split(w["kv_a_proj_with_mqa"] @ x, [mla.latent_rank])
        expanded = w["kv_b_proj"] @ rms_norm(latent, w["kv_a_layernorm"], MLA_NORM_EPS)
        own_key, value = np.split(expanded.reshape(mla.heads, -1), [mla.own_key_dim], axis=1)
        key = np.concatenate([own_key, np.tile(shared_key, (mla.heads, 1))], axis=1)
        keys = np.concatenate([state.keys, key[:, None]], axis=1)
        values = np.concatenate([state.values, value[:, None]], axis=1)

        attention = softmax(np.einsum("hc,htc->ht", q, keys[:, chosen]) / math.sqrt(q.shape[1]))
        out = np.einsum("ht,htc->hc", attention, values[:, chosen]).ravel()
        if mla.output_gate:
            out = out * sigmoid(w["g_proj"] @ x)
        return w["o_proj"] @ out, MlaState(keys, values, index_keys, margin)

    def _index_key(self, w: Weights, x: Floats) -> Floats:
        key = w["wk"] @ x
        return rms_norm(key - key.mean(), w["k_norm"], self.config.eps) + w.named("k_norm.bias")

    def _gated_mlp(self, x: Floats, gate: Floats, up: Floats, down: Floats) -> Floats:
        g, u = gate @ x, up @ x
        if self.config.situ_betas is None:
            return down @ (g * sigmoid(g) * u)
        b1, b2 = self.config.situ_betas
        return down @ (b1 * np.tanh(g / b1) * sigmoid(g) * b2 * np.tanh(u / b2))

    def _dense(self, w: Weights, x: Floats) -> Floats:
        return self._gated_mlp(x, w["gate_proj"], w["up_proj"], w["down_proj"])

    def _route(self, w: Weights, x: Floats) -> tuple[Route, Floats]:
        """The chosen experts, and their weights in the same order."""
        moe = self.config.moe
        scores = sigmoid(w["gate"] @ x)
        biased = scores + w.named("gate.e_score_correction_bias")
        chosen, others = np.split(np.argsort(-biased), [moe.top_k])
        margin = biased[chosen[-1]] - biased[others[0]] if len(others) else math.inf
        experts = sorted(chosen.tolist())
        shares = scores[experts]
        if moe.renormalize and moe.top_k > 1:
            shares = shares / (shares.sum() + 1e-20)
        return Route(experts, float(margin)), moe.scaling * shares

    def _moe(self, w: Weights, x: Floats) -> tuple[Floats, Route]:
        moe = self.config.moe
        route, shares = self._route(w, x)
        z = w["routed_expert_down_proj"] @ x if moe.latent_width else x
        experts = [w / f"experts.{number}" for number in route.experts]
        y = shares @ np.stack([self._gated_mlp(z, e["w1"], e["w3"], e["w2"]) for e in experts])
        if moe.latent_width:
            if moe.latent_norm:
                y = rms_norm(y, w["routed_expert_norm"], self.config.eps)
            y = w["routed_expert_up_proj"] @ y
        if moe.shared_experts:
            y = y + self._dense(w / "shared_experts", x)
        return y, route
