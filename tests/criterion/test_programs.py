"""Criterion inside users' programs: models, subclasses, imports and the examples."""

import copy
import doctest
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from criterion_helpers import create_scores

from uie_distill.criterion import Criterion, loss_function

ROOT = Path(__file__).parents[2]


def run_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_a_model_may_hold_the_criterion(framework):
    class Model(framework.module_class):
        def __init__(self):
            super().__init__()
            self.criterion = Criterion(mask_zero=False).to("cpu").eval()

        def forward(self, scores):
            return self.criterion(y_pred=scores, y_true=[[1]])

    model = copy.deepcopy(Model())
    model.eval()
    assert not model.state_dict()
    assert model(create_scores(framework, [[0, 0, 0]])).item() == pytest.approx(np.log(6))


def test_a_subclass_may_override_forward(framework):
    class WeightedCriterion(Criterion):
        def forward(self, y_pred, y_true, weight):
            return weight * super().forward(y_pred, y_true)

    loss = WeightedCriterion(mask_zero=False)(create_scores(framework, [[0, 0, 0]]), [[1]], weight=2)
    assert loss.item() == pytest.approx(2 * np.log(6))


def test_pickling_keeps_the_settings():
    criterion = Criterion(False, "skip", "none", "indices")
    assert vars(pickle.loads(pickle.dumps(criterion))) == vars(criterion)


def test_only_the_framework_of_the_scores_is_imported(framework):
    constructor = {"paddle": "paddle.zeros([1, 3])", "torch": "torch.zeros(1, 3)"}[framework.name]
    script = f"""
import sys
from criterion import Criterion
criterion = Criterion(mask_zero=False)
print(sorted(sys.modules.keys() & {{"paddle", "torch"}}))
import {framework.name}
criterion({constructor}, [[1]])
print(sorted(sys.modules.keys() & {{"paddle", "torch"}}))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.splitlines() == ["[]", f"['{framework.name}']"]


def test_the_docstring_example_is_correct():
    pytest.importorskip("torch")
    assert doctest.testmod(loss_function) == (0, 4)


@pytest.mark.paddlenlp
def test_the_global_pointer_example_learns_its_labels():
    output = subprocess.check_output([sys.executable, "-m", "examples.global_pointer"], cwd=ROOT, text=True)
    assert "[[0, 0, 1, 2], [0, 1, 4, 4]]" in output


def test_the_hierarchical_example_learns_its_labels(capsys):
    pytest.importorskip("paddle")
    assert run_example("hierarchical.py", capsys)[-2:] == ["['sport', 'sport/chess', 'science']", "[]"]


def test_the_transformers_example_learns_its_labels(capsys):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    assert run_example("transformers_spans.py", capsys) == [
        "Marie Curie worked in Paris: [('person', 'Marie Curie'), ('location', 'Paris')]",
        "It rained all day: []",
    ]
