"""The miniature's dimensions and special token ids."""

CONTEXT = 1024
WIDTH = 160
LAYERS = 9
MLA_LAYERS = (3, 7, 8)  # the others use KDA
RESIDUAL_BLOCK = 4

HEADS = 4
HEAD_DIM = 32  # KDA's, and all three of MLA's widths for one head
CONV_TAPS = 4
GATE_BOUND = -5.0
Q_RANK = 64
KV_RANK = 64

DENSE_WIDTH = 384
EXPERTS = 96
TOP_K = 16
SHARED_EXPERTS = 2
EXPERT_LATENT = 96
EXPERT_WIDTH = 32

# The special tokens follow the learned ones, at the same offsets as in K3.
BASE_VOCAB = 2304
VOCAB = BASE_VOCAB + 256
BOS = BASE_VOCAB
END_OF_MSG = BASE_VOCAB + 2
OPEN = BASE_VOCAB + 3
CLOSE = BASE_VOCAB + 4
SEP = BASE_VOCAB + 5
MEDIA_PAD = BASE_VOCAB + 21
MASK = BASE_VOCAB + 253
PAD = BASE_VOCAB + 255
