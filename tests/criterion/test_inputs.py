"""The forms of labels that Criterion accepts, and its messages for the others."""

import numpy as np
import pytest
from criterion_helpers import PaddleFramework, TorchFramework, compute_reference, create_scores

from uie_distill.criterion import Criterion

RNG = np.random.default_rng(0)
FLAT_SCORES = RNG.normal(size=(2, 6))
GRID_SCORES = RNG.normal(size=(2, 2, 4, 4))


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8, np.float32])
def test_labels_and_lengths_may_be_lists_arrays_or_tensors(framework, dtype):
    y_true, lengths = np.array([[[[1, 2]], [[0, 0]]], [[[3, 3]], [[0, 1]]]], dtype), np.array([3, 4], dtype)
    expected, _ = compute_reference(GRID_SCORES, y_true, lengths=[3, 4])

    def create_tensor_list(array):
        return [framework.create_tensor(row) for row in array]

    for convert in (np.ndarray.tolist, np.array, framework.create_tensor, create_tensor_list):
        loss = Criterion()(create_scores(framework, GRID_SCORES), convert(y_true), lengths=convert(lengths))
        assert loss.item() == pytest.approx(expected)


def test_labels_may_belong_to_the_other_framework(framework):
    other_framework = TorchFramework() if framework.name == "paddle" else PaddleFramework()
    loss = Criterion(mask_zero=False)(create_scores(framework, FLAT_SCORES), other_framework.create_tensor([[0], [2]]))
    assert loss.item() == pytest.approx(compute_reference(FLAT_SCORES, [[0], [2]], mask_zero=False)[0])


def test_ragged_flat_labels_equal_padded_ones(framework):
    expected, _ = compute_reference(FLAT_SCORES, [[0, 4], [2, -1]], [[1, 0.5], [0.25, 0]], mask_zero=False)
    y_true, targets = [[0, 4], [2]], [[1, 0.5], [0.25]]
    tensor_rows = [framework.create_tensor(row) for row in y_true], [create_scores(framework, row) for row in targets]
    for labels in ((y_true, targets), tensor_rows, (np.array(y_true, object), np.array(targets, object))):
        assert Criterion(mask_zero=False)(create_scores(framework, FLAT_SCORES), *labels).item() == pytest.approx(expected)


@pytest.mark.parametrize("empty_sample", [[], [[], []]])
def test_ragged_span_labels_equal_padded_ones(framework, empty_sample):
    padded = np.full((2, 2, 2, 2), -1)
    padded[1, 1] = [[1, 2], [3, 0]]
    loss = Criterion()(create_scores(framework, GRID_SCORES), [empty_sample, [[], [(1, 2), (3, 0)]]])
    assert loss.item() == pytest.approx(compute_reference(GRID_SCORES, padded)[0])


@pytest.mark.parametrize("y_true", [[], [[], []], [[[], []], [[], []]], np.zeros((2, 2, 0, 2))])
def test_empty_lists_mean_no_labels(framework, y_true):
    loss = Criterion()(create_scores(framework, GRID_SCORES), y_true, targets=[])
    assert loss.item() == pytest.approx(compute_reference(GRID_SCORES, np.zeros((2, 2, 0, 2)))[0])


@pytest.mark.parametrize("mask_zero", [False, True])
@pytest.mark.parametrize(
    "y_true",
    [
        [[1, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 0]],
        [[0.9, 0.1, 0.1], [0.1, 0.1, 0.9]],
        [[-1, 1, -1], [1, -1, -1]],
        [[0, 1], [1, 0]],
        [[True, False, False]],
        [[[0, 1, 0], [1, 1, 0]]],
        np.zeros((1, 1, 3, 3)),
    ],
)
def test_multi_hot_labels_are_not_read_as_indices(framework, mask_zero, y_true):
    with pytest.raises(ValueError, match="label_format='multi_hot'"):
        Criterion(mask_zero)(create_scores(framework, np.zeros(np.shape(y_true))), y_true)


@pytest.mark.parametrize(
    ("y_true", "mask_zero", "label_format"),
    [
        ([[1, 0, 0], [0, 0, 0]], True, None),
        ([[1, -1, -1], [-1, -1, -1]], False, None),
        ([[0, 1, -1], [1, -1, -1]], False, None),
        ([[0, 1, 2], [0, 0, 1]], False, None),
        ([[0, 1], [1, 1]], False, "indices"),
        ([[[[0, 1], [1, 1]]]], True, None),
    ],
)
def test_indices_may_have_the_shape_of_the_scores(framework, y_true, mask_zero, label_format):
    scores = np.random.default_rng(0).normal(size=np.shape(y_true))
    loss = Criterion(mask_zero, label_format=label_format)(create_scores(framework, scores), y_true)
    assert loss.item() == pytest.approx(compute_reference(scores, y_true, mask_zero=mask_zero)[0])


@pytest.mark.parametrize("shape", [(2, 6), (2, 3, 6)])
def test_flat_scores_need_an_explicit_mask_zero(framework, shape):
    with pytest.raises(ValueError, match="explicit mask_zero"):
        Criterion()(create_scores(framework, np.zeros(shape)), np.ones((*shape[:-1], 1), int))


@pytest.mark.parametrize(
    ("shape", "y_true", "keywords", "message"),
    [
        ((1, 0, 3, 3), np.zeros((1, 0, 1, 2)), {}, "zero classes"),
        ((1, 0), np.zeros((1, 1)), {}, "zero classes"),
        ((3,), [1], {}, r"y_pred .* found \[3\]"),
        ((1, 2, 3, 4), [], {}, r"y_pred .* found \[1, 2, 3, 4\]"),
        ((1, 2, 3, 3), np.zeros((1, 2, 2)), {}, r"\[1, 2, K, 2\]; found \[1, 2, 2\]"),
        ((1, 2, 3, 3), np.zeros((1, 2, 1, 2, 2)), {}, r"found \[1, 2, 1, 2, 2\]"),
        ((2, 3), [1, 2], {}, r"\[2, K\]; found \[2\]"),
        ((1, 1, 3, 3), [[[[1, 3]]]], {}, r"\[1, 3\] for sample 0.*0\.\.2"),
        ((1, 1, 3, 3), [[[[-1, 1]]]], {}, r"\[-1, 1\]"),
        ((2, 3), [[2], [2]], {"lengths": [3, 2]}, r"\[2\] for sample 1.*0\.\.1"),
        ((1, 3), [[1, -100]], {}, r"\[-100\].*padding is -1"),
        ((1, 1, 3, 3), [[[[2, 1]]]], {"triangular": True}, r"\[2, 1\].*triangular=True"),
        ((1, 1, 3, 3), [[[[1.5, 1]]]], {}, "integers; found 1.5"),
        ((1, 3), [[np.inf]], {}, "integers; found inf"),
        ((3, 3), [[1], [1, 2]], {}, r"\[3, K\]; found 2 rows"),
        ((1, 1, 3, 3), [[[[1, 2], [1]]]], {}, r"y_true\[0\]\[0\] .* \[K, 2\]; found \[\[1, 2\], \[1\]\]"),
        ((1, 3), [["sport"]], {}, "numbers; found 'sport'"),
        ((1, 3), None, {}, "numbers; found None"),
        ((1, 3), [[1]], {"targets": [[2.0]]}, r"targets must lie in 0\.\.1; found 2\.0"),
        ((1, 3), [[1]], {"targets": [[np.nan]]}, "found nan"),
        ((2, 3), [[1], [1, 2]], {"targets": [[1], [1]]}, r"targets\[1\] has 1 and y_true\[1\] has 2"),
        ((1, 3), [[1]], {"lengths": [[2]]}, r"lengths .* \[1\]; found \[1, 1\]"),
        ((1, 3), [[1]], {"lengths": [4]}, r"lengths must lie in 0\.\.3; found 4"),
    ],
)
def test_invalid_indices_raise_an_error_that_names_the_value(framework, shape, y_true, keywords, message):
    with pytest.raises(ValueError, match=message):
        Criterion(mask_zero=True)(create_scores(framework, np.zeros(shape)), y_true, **keywords)


@pytest.mark.parametrize(
    ("y_true", "keywords", "message"),
    [
        ([[0, 2, 1]], {}, r"y_true must lie in 0\.\.1; found 2"),
        ([[0, 1]], {}, r"\[1, 3\]; found \[1, 2\]"),
        ([[0, 1, 1]], {"targets": [[1, 1, 1]]}, "omit targets"),
    ],
)
def test_invalid_multi_hot_labels_raise_an_error_that_names_the_value(framework, y_true, keywords, message):
    for labels in (y_true, framework.create_tensor(y_true)):
        with pytest.raises(ValueError, match=message):
            Criterion(label_format="multi_hot")(create_scores(framework, np.zeros((1, 3))), labels, **keywords)


def test_factors_of_mismatched_shapes_are_named(framework):
    factors = [create_scores(framework, np.zeros(shape)) for shape in ((1, 3, 3), (1, 3, 2), (1, 2, 3))]
    with pytest.raises(ValueError, match=r"found \[1, 3, 3\], \[1, 3, 2\], \[1, 2, 3\]"):
        Criterion().factored(*factors, [])


def test_numpy_scores_are_named_as_the_cause(framework):
    with pytest.raises(TypeError, match="y_pred must be a Paddle or PyTorch tensor; found ndarray"):
        Criterion()(GRID_SCORES, [])
    pair = create_scores(framework, np.zeros((1, 3, 3)))
    with pytest.raises(TypeError, match="row must be a Paddle or PyTorch tensor; found ndarray"):
        Criterion().factored(pair, np.zeros((1, 3, 3)), pair, [])


@pytest.mark.parametrize("name", ["empty_samples", "reduction", "label_format"])
def test_an_unknown_setting_is_named(name):
    with pytest.raises(ValueError, match=f"{name} must be one of .*; found 'other'"):
        Criterion(**{name: "other"})
