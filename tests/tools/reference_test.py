"""The reference against Moonshot's outputs, and its checkpoints against the released format."""

import shutil
import tempfile
import unittest
from pathlib import Path

import numpy as np

from tools.reference.cases import MIN_ROUTER_MARGIN, MIN_TOP2_MARGIN
from tools.reference.config import Config, Json, read_json
from tools.reference.generate import generate
from tools.reference.model import Model
from tools.reference.random_weights import random_tensors
from tools.reference.storage import Stored, read_safetensors, read_tensors, write_safetensors

GOLDEN = [Path("tests/data/tiny-k3"), Path("tests/data/tiny-linear")]
SHAPE = Path("tests/tools/shapes/narrow.json")

# Both sides compute in float64, so this is far tighter than what an F32 engine is allowed.
LOGIT_TOLERANCE = 1e-5


def layout(tensors: dict[str, Stored], prefix: str) -> dict[str, tuple[str, tuple[int, ...]]]:
    return {
        name: (tensor.dtype.name, tensor.shape)
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class ReferenceTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check_case(self, model: Model, name: str, case: Json, tensors: dict[str, Stored]) -> None:
        logits, routes, state = [], [], model.empty_state()
        for token in case["input_ids"] + case["greedy_ids"][:-1]:
            step = model.step(token, state)
            logits.append(step.logits)
            routes.append(step.routes)
            state = step.state
        prompt = np.array(logits)[case["logit_positions"]]
        greedy = np.array(logits)[case["positions"] - 1 :]
        experts = np.array([[route.experts for route in row] for row in routes]).swapaxes(0, 1)

        np.testing.assert_array_equal(experts, tensors[f"{name}.experts"])
        np.testing.assert_allclose(prompt, tensors[f"{name}.logits"], 0, LOGIT_TOLERANCE)
        np.testing.assert_allclose(greedy, tensors[f"{name}.greedy_logits"], 0, LOGIT_TOLERANCE)
        self.assertEqual(greedy.argmax(axis=1).tolist(), case["greedy_ids"])
        self.assertNotIn(model.config.eos, case["greedy_ids"])
        self.assertGreaterEqual(min(r.margin for row in routes for r in row), MIN_ROUTER_MARGIN)
        self.assertGreaterEqual(np.diff(np.sort(greedy))[:, -1].min(), MIN_TOP2_MARGIN)

    def check_text_cases(self, folder: Path, names: list[str]) -> None:
        model, expected = Model.load(folder), read_json(folder / "expected.json")
        tensors = read_safetensors(folder / "expected.safetensors")
        self.assertEqual(list(model.config.moe.layers), expected["moe_layers"])
        for name in names:
            with self.subTest(checkpoint=folder.name, case=name):
                self.check_case(model, name, expected["cases"][name], tensors)

    def test_matches_the_golden_outputs(self) -> None:
        for folder in GOLDEN:
            self.check_text_cases(folder, ["p1", "p5", "p70", "p300"])

    def test_matches_the_golden_outputs_of_k31(self) -> None:
        for part in ("tiny-k3", "tiny-k31"):
            shutil.copytree(Path("tests/data") / part, self.scratch, dirs_exist_ok=True)
        model = Model.load(self.scratch)
        case = read_json(self.scratch / "expected.json")["cases"]["p300"]
        tensors = read_safetensors(self.scratch / "expected.safetensors")
        logits, state = [], model.empty_state()
        for token in case["input_ids"] + case["greedy_ids"][:-1]:
            step = model.step(token, state)
            logits.append(step.logits)
            state = step.state
        np.testing.assert_allclose(logits[299:], tensors["p300.greedy_logits"], 0, LOGIT_TOLERANCE)

    def test_generated_cases_pass_the_same_check(self) -> None:
        generate(read_json(SHAPE), self.scratch / "model", seed=1, prompt_lengths=[1, 100])
        self.check_text_cases(self.scratch / "model", ["p1", "p100"])

    def test_random_tensors_have_the_golden_names_types_and_shapes(self) -> None:
        for folder in GOLDEN:
            with self.subTest(checkpoint=folder.name):
                config = Config.parse(read_json(folder / "config.json"))
                self.assertEqual(
                    layout(random_tensors(config, np.random.default_rng(0)), ""),
                    layout(read_tensors(folder), config.prefix),
                )

    def test_rewrites_a_golden_shard_byte_for_byte(self) -> None:
        golden = GOLDEN[0] / "model-00002-of-000012.safetensors"
        write_safetensors(self.scratch / "copy", dict(reversed(read_safetensors(golden).items())))
        self.assertEqual((self.scratch / "copy").read_bytes(), golden.read_bytes())

    def test_the_seed_decides_every_byte(self) -> None:
        for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
            generate(read_json(SHAPE), self.scratch / name, seed, prompt_lengths=[3])
        self.assertEqual(contents(self.scratch / "first"), contents(self.scratch / "again"))
        self.assertNotEqual(contents(self.scratch / "first"), contents(self.scratch / "other"))

    def test_leaves_an_existing_folder_alone(self) -> None:
        with self.assertRaises(FileExistsError):
            generate(read_json(SHAPE), self.scratch, seed=1, prompt_lengths=[1])
        self.assertEqual(contents(self.scratch), {})
