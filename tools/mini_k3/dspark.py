"""A trainable DSpark drafter, with the released drafter's tensor names and maths."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tools.mini_k3.model import Norm, fused, linear
from tools.mini_k3.sizes import BOS, CONTEXT, END_OF_MSG, LAYERS, MASK, PAD, VOCAB, WIDTH

TAPS = (1, 3, 5, 7, 8)  # the target's layers whose running sums the drafter reads
DEPTH = 2
INNER = 128
MARKOV_RANK = 32
HEADS = 3
RANK = 64
PLAIN_DIM = 32
ROPE_DIM = 64
VALUE_DIM = 32
BLOCK = 7  # drafts at a time

ROPE_THETA = 50000.0
YARN_FACTOR = 32.0
SCORE_SCALE = (1 + 0.1 * math.log(YARN_FACTOR)) ** 2 / math.sqrt(PLAIN_DIM + ROPE_DIM)

CONFIG = {
    "architectures": ["K3DSparkModel"],
    "model_type": "k3_dspark",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "q_lora_rank": RANK,
    "kv_lora_rank": RANK,
    "qk_nope_head_dim": PLAIN_DIM,
    "qk_rope_head_dim": ROPE_DIM,
    "v_head_dim": VALUE_DIM,
    "mla_use_nope": False,
    "mla_use_output_gate": False,
    "vocab_size": VOCAB,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": CONTEXT,
    "rope_theta": ROPE_THETA,
    "num_target_layers": len(TAPS),
    "target_hidden_size": WIDTH,
    "target_num_hidden_layers": LAYERS,
    "target_layer_ids": TAPS,
    "mask_token_id": MASK,
    "bos_token_id": BOS,
    "eos_token_id": END_OF_MSG,
    "pad_token_id": PAD,
    "markov_rank": MARKOV_RANK,
    "markov_head_type": "vanilla",
    "enable_confidence_head": True,
    "confidence_head_with_markov": True,
    "tie_word_embeddings": False,
    "draft_vocab_size": VOCAB,
    "_torchspec_version": "0.1.0",
    "torch_dtype": "bfloat16",
    "rope_parameters": {
        "rope_type": "yarn",
        "factor": YARN_FACTOR,
        "original_max_position_embeddings": 32768,
        "rope_theta": ROPE_THETA,
        "beta_fast": 32,
        "beta_slow": 1,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
}


def rope(x: Tensor, position: Tensor) -> Tensor:
    """YaRN with the released drafter's settings, on [batch, time, heads, ROPE_DIM]."""
    i = torch.arange(ROPE_DIM // 2, device=x.device)
    ramp = ((i - 15) / 11).clamp(0, 1)  # where the beta_fast and beta_slow above put it
    angle = position[..., None, None] * ROPE_THETA ** (-2 * i / ROPE_DIM)
    angle = angle * (1 - ramp + ramp / YARN_FACTOR)
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1)
    turned = torch.stack([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], -1)
    return turned.flatten(-2).to(x.dtype)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_a_proj, self.q_a_layernorm = linear(WIDTH, RANK), Norm(RANK)
        self.kv_a_proj_with_mqa = linear(WIDTH, RANK + ROPE_DIM)
        self.kv_a_layernorm = Norm(RANK)
        self.q_b_proj = linear(RANK, HEADS * (PLAIN_DIM + ROPE_DIM), 0.5)
        self.kv_b_proj = linear(RANK, HEADS * (PLAIN_DIM + VALUE_DIM))
        self.o_proj = linear(HEADS * VALUE_DIM, WIDTH, 0.5)

    def forward(self, u: Tensor, context: Tensor, position: Tensor, mask: Tensor) -> Tensor:
        """`position` covers the context and then the block rows."""
        q = self.q_b_proj(self.q_a_layernorm(self.q_a_proj(u))).unflatten(-1, (HEADS, -1))
        q = torch.cat(
            [q[..., :PLAIN_DIM], rope(q[..., PLAIN_DIM:], position[:, -u.shape[1] :])], -1
        )
        compressed = self.kv_a_proj_with_mqa(torch.cat([context, u], 1))
        latent, key_rope = compressed.split([RANK, ROPE_DIM], -1)
        expanded = self.kv_b_proj(self.kv_a_layernorm(latent)).unflatten(-1, (HEADS, -1))
        k, v = expanded.split([PLAIN_DIM, VALUE_DIM], -1)
        k = torch.cat([k, rope(key_rope[:, :, None], position).expand(-1, -1, HEADS, -1)], -1)
        q, k, v = (x.transpose(1, 2) for x in (q, k, F.pad(v, (0, k.shape[-1] - VALUE_DIM))))
        o = F.scaled_dot_product_attention(q, k, v, mask, scale=SCORE_SCALE)
        return self.o_proj(o[..., :VALUE_DIM].transpose(1, 2).flatten(-2))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = Norm(WIDTH), Norm(WIDTH)
        self.self_attn = Attention()
        self.mlp = nn.ModuleDict({name: linear(WIDTH, INNER) for name in ("gate_proj", "up_proj")})
        self.mlp["down_proj"] = linear(INNER, WIDTH, 0.5)

    @fused
    def forward(self, x: Tensor, context: Tensor, position: Tensor, mask: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), context, position, mask)
        u = self.post_attention_layernorm(x)
        return x + self.mlp["down_proj"](F.silu(self.mlp["gate_proj"](u)) * self.mlp["up_proj"](u))


class DSpark(nn.Module):
    def __init__(self, embed_tokens: nn.Embedding) -> None:
        super().__init__()
        self.embed_tokens = embed_tokens
        self.layers = nn.ModuleList(Layer() for _ in range(DEPTH))
        self.context_proj = linear(len(TAPS) * WIDTH, WIDTH)
        self.context_norm, self.final_norm = Norm(WIDTH), Norm(WIDTH)
        self.markov_head = nn.ModuleDict(
            {
                "markov_w1": nn.Embedding(VOCAB, MARKOV_RANK),
                "markov_w2": linear(MARKOV_RANK, VOCAB, 0.1),
            }
        )
        self.confidence_head = nn.ModuleDict({"proj": nn.Linear(WIDTH + MARKOV_RANK, 1)})

    def forward(self, taps: Tensor, ids: Tensor, position: Tensor, anchors: Tensor) -> Tensor:
        """Hidden states [batch, anchors, BLOCK, WIDTH].

        A block sees itself, and its document up to its anchor.
        """
        offsets = torch.arange(BLOCK, device=ids.device)
        starts = position.gather(1, anchors)
        back = anchors[..., None] - torch.arange(ids.shape[1], device=ids.device)
        own = torch.eye(anchors.shape[1], dtype=torch.bool, device=ids.device)
        own = own.repeat_interleave(BLOCK, 1).expand(len(ids), -1, -1)
        mask = torch.cat([(back > 0) & (back <= starts[..., None]), own], -1)
        mask = mask.repeat_interleave(BLOCK, 1)[:, None]
        x = self.embed_tokens(
            torch.where(offsets == 0, ids.gather(1, anchors)[..., None], MASK).flatten(1)
        )
        context = self.context_norm(self.context_proj(taps))
        position = torch.cat([position, (starts[..., None] + offsets).flatten(1)], 1)
        for layer in self.layers:
            x = layer(x, context, position, mask)
        return self.final_norm(x).unflatten(1, (-1, BLOCK))

    @fused
    def loss(
        self, hidden: Tensor, head: nn.Linear, previous: Tensor, labels: Tensor, valid: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss, and the mean number of leading drafts that are right."""
        markov = self.markov_head["markov_w1"](previous)
        logits = (head(hidden) + self.markov_head["markov_w2"](markov)).float()
        surprise = F.cross_entropy(
            logits.flatten(0, 2), labels.flatten(), reduction="none"
        ).view_as(labels)
        # The target is all but certain of its tokens, so a draft's probability is its acceptance.
        confidence = self.confidence_head["proj"](torch.cat([hidden, markov], -1))[..., 0].float()
        doubt = F.binary_cross_entropy_with_logits(
            confidence, (-surprise.detach()).exp(), reduction="none"
        )
        weights = valid * 0.8 ** torch.arange(BLOCK, device=labels.device)
        accepted = ((logits.argmax(-1) == labels) & valid).cumprod(-1).sum() / valid[..., 0].sum()
        return ((surprise + 0.3 * doubt) * weights).sum() / weights.sum(), accepted
