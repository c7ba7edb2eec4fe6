"""Training a one-pass model, as a student or as a teacher: its batches, its loss and its scores on dev."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uie_distill.backends.network import Network
from uie_distill.backends.runners import NetworkRunner
from uie_distill.common.hashes import compute_fingerprint
from uie_distill.core.records import GOLD, Example
from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.evaluation.metrics import compute_scores
from uie_distill.inference.extractor import Extractor
from uie_distill.model.calibration import Thresholds
from uie_distill.model.heads.pointer import ENTITY_POINTER, RowGroup, plan_pointer_loss
from uie_distill.model.heads.protocol import LabelledBatch, RelationLabels, SpanLabels
from uie_distill.model.operators import ArrayTree
from uie_distill.model.student import Student
from uie_distill.model.weights import Weights
from uie_distill.tokenization.batches import PackedRows
from uie_distill.tokenization.padding import Padding, pad_array
from uie_distill.tokenization.samples import Sample
from uie_distill.training import tuning
from uie_distill.training.compression import HiddenStateLoss
from uie_distill.training.entity_augmentation import EntitySwapper
from uie_distill.training.joining import Joiner
from uie_distill.training.task import Batch, Defaults, Evaluation, scale_learning_rate


class TrainingData(NamedTuple):
    samples: list[Sample]
    dev: Sequence[Example]
    seen_texts: SeenTexts


class OnePassSettings(NamedTuple):
    masks_empty_samples: bool
    swap_probability: float
    join_ratio: float
    gold_repeats: int
    tunes_thresholds: bool
    match: str


class _Labels(NamedTuple):
    entities: list[RowGroup]
    links: ArrayTree  # None if the schema has no predicates
    token_weights: Tensor | None  # of the hidden-state loss, if there is one


def has_labels(sample: Sample, student: Student) -> bool:
    """Return whether `sample` is not empty: it has a relation, or an entity if the schema has no predicates."""
    return bool(sample.relations if student.schema.predicates else sample.spans)


def _build_columns(labels_by_row: Sequence[Sequence[tuple[int, ...]]], field_count: int) -> list[np.ndarray]:
    """Return each label's row, and then one array for each of its fields."""
    rows = np.repeat(np.arange(len(labels_by_row)), [len(labels) for labels in labels_by_row])
    values = np.fromiter(chain.from_iterable(chain.from_iterable(labels_by_row)), np.int64)
    return [rows, *values.reshape(-1, field_count).T]


def _choose_defaults(student: Student, sample_count: int) -> Defaults:
    config = student.config
    return Defaults(
        epoch_count=min(max(round(400 / sample_count**0.5), 3), 100),
        evaluation_count=10,
        learning_rate=scale_learning_rate(5e-4, config.hidden_size),
        layer_decay=0.8 ** min(6 / config.num_hidden_layers, 1),
    )


class OnePassTask:
    def __init__(
        self,
        student: Student,
        network: Network,
        weights: Weights,
        data: TrainingData,
        settings: OnePassSettings,
        hidden_state_loss: HiddenStateLoss | None = None,
    ) -> None:
        """`weights` are the initial ones of `network`."""
        self.student = student
        self.network = network
        self.identity = compute_fingerprint(
            *weights.values(),
            student.schema.to_json(),
            *((example.text, example.spans, example.relations) for example in data.dev),
            *(part for sample in data.samples for part in (sample.ids, sample.spans, sample.relations, sample.source)),
        )
        self._data = data
        self._settings = settings
        self._hidden_state_loss = hidden_state_loss
        self._tuned_student = student
        self._swapper = EntitySwapper(data.samples, student.schema, student.max_seq_len, settings.swap_probability)
        self._joiner = Joiner(settings.join_ratio, student.max_seq_len, student.text_profile.max_sentences, self._is_trained)
        gold_samples = [sample for sample in data.samples if sample.source == GOLD]
        has_teacher_samples = len(gold_samples) < len(data.samples)
        extra_copy_count = settings.gold_repeats - 1 if has_teacher_samples else 0
        self._samples = data.samples + gold_samples * extra_copy_count
        self.defaults = _choose_defaults(student, len(self._samples))

    def _is_trained(self, sample: Sample) -> bool:
        """A masked sample is never joined to another, where it would train as a negative."""
        return not self._settings.masks_empty_samples or has_labels(sample, self.student)

    def list_samples(self, rng: np.random.Generator) -> Sequence[Sample]:
        return self._samples

    def augment(self, samples: Sequence[Sample], rng: np.random.Generator) -> Sequence[Sample]:
        return self._joiner.join_samples([self._swapper.swap_entities(sample, rng) for sample in samples], rng)

    def collate(self, samples: Sequence[Sample], sample_weight: float, padding: Padding) -> Batch:
        schema = self.student.schema
        samples = sorted(samples, key=lambda sample: len(sample.ids))  # equal neighbours share attention's calls
        rows = PackedRows.pack([sample.ids for sample in samples])
        row_count = padding.static_batch_size or len(samples)
        all_weights = pad_array(np.full(len(samples), sample_weight, np.float32), row_count)
        masked_weights = all_weights * pad_array(np.array([self._is_trained(sample) for sample in samples]), row_count)
        batch = LabelledBatch(
            lengths=padding.pad_rows(rows).lengths,
            weights=masked_weights,
            spans=SpanLabels(*_build_columns([sample.spans for sample in samples], 3)),
            relations=RelationLabels(*_build_columns([sample.relations for sample in samples], 5)),
            padding=padding,
        )
        link_plan = None
        if schema.predicates:
            link_plan = self.student.link_head.plan_loss(batch, len(schema.predicates))
            batch = batch._replace(weights=all_weights)  # a text without a relation still teaches entities
        entity_plan = plan_pointer_loss(batch, np.column_stack(batch.spans), len(schema.types))
        token_weights = self._hidden_state_loss.compute_token_weights(batch) if self._hidden_state_loss else None
        return Batch(self.network.build_inputs(rows, padding=padding), _Labels(entity_plan, link_plan, token_weights))

    def compute_loss(self, batch: Batch) -> Tensor:
        hidden = self.network.encode(batch.inputs, is_training=True)
        loss = self._compute_label_loss(batch, hidden)
        if self._hidden_state_loss:
            loss = loss + self._hidden_state_loss.compute_loss(batch.inputs, hidden, batch.labels.token_weights)
        return loss

    def _compute_label_loss(self, batch: Batch, hidden: Tensor) -> Tensor:
        layers = self.network.layers
        features = self.student.compute_features(layers, hidden, batch.inputs.position)
        entity_loss = ENTITY_POINTER.compute_loss(layers.ops, features, batch.labels.entities)
        if batch.labels.links is None:
            return entity_loss
        link_losses = self.student.link_head.compute_losses(layers, features, batch.labels.links)
        return sum(link_losses, entity_loss) / (1 + len(link_losses))

    def evaluate(self) -> Evaluation | None:
        dev = self._data.dev
        if not dev:
            return None
        schema = self.student.schema
        span_rules = self.student.text_profile.span_rules
        extractor = Extractor(self.student, NetworkRunner(self.student, self.network))
        predictions = list(extractor.extract_candidates((example.text for example in dev), tuning.LOWEST_THRESHOLDS))
        candidates = tuning.collect_candidates(predictions, dev, schema, span_rules, self._settings.match)
        thresholds = tuning.select_thresholds(candidates) if self._settings.tunes_thresholds else Thresholds()
        calibrations = tuning.fit_calibrations(candidates, thresholds)
        self._tuned_student = replace(self.student, thresholds=thresholds, calibrations=calibrations)
        results = (span_rules.apply(tuning.apply_thresholds(example, schema, thresholds), schema) for example in predictions)
        scores = compute_scores(results, dev, schema, self._settings.match)
        return Evaluation(scores, {"entity_threshold": thresholds.entity, "link_threshold": thresholds.link})

    def save(self, directory: Path) -> None:
        student = self._tuned_student
        student.save_checkpoint(directory, student.shift_biases(self.network.get_weights(), -1), self._data.seen_texts)
