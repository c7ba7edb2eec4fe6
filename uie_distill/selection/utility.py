"""The utility of annotating a text: a sum over the labels that the model considers possible in it."""

import heapq
import math
from dataclasses import dataclass

from uie_distill.core.records import Example
from uie_distill.core.schema import Schema
from uie_distill.evaluation.matching import MatchKey, get_key_probabilities

type Utilities = dict[MatchKey, float]  # keyed by strings, so that the same fact has the same key in any text

CANDIDATE_THRESHOLD = 0.05  # the minimum probability of a label that counts
_MAX_LABEL_COUNT = 32  # of one text, so that a long document or a list of names does not win by length alone


def compute_entropy(probability: float) -> float:
    """Return the binary entropy in bits."""
    return -sum(value * math.log2(value) for value in (probability, 1 - probability) if value > 0)


@dataclass(frozen=True)
class UtilityFunction:
    """A label of probability p has utility `entropy_weight * entropy(p) + yield_weight * p`.

    Entropy favours the labels that the model cannot decide. The sum of p is the expected number of true labels: it
    favours texts with positive examples, which are scarce in extraction.
    """

    entropy_weight: float = 1.0
    yield_weight: float = 0.25
    entity_weight: float = 0.25  # relative to a relation, which needs many more examples to be learned

    def compute_utilities(self, prediction: Example, schema: Schema) -> Utilities:
        """`prediction` has the model's results at CANDIDATE_THRESHOLD."""
        utilities: Utilities = {}
        for kind, probabilities in get_key_probabilities(prediction, schema, "string").items():
            kind_weight = self.entity_weight if kind == "entity" else 1
            for key, probability in probabilities.items():
                utility = self.entropy_weight * compute_entropy(probability) + self.yield_weight * probability
                utilities[key] = kind_weight * utility
        return dict(heapq.nlargest(_MAX_LABEL_COUNT, utilities.items(), key=lambda item: item[1]))
