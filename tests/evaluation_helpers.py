"""Reference examples, and a model that replays predictions, for the tests of scoring and selection."""

from uie_distill.core.records import Example, Relation, Span
from uie_distill.core.schema import Schema
from uie_distill.data.seen_texts import SeenTexts

SCHEMA = Schema([{"company": ["based in", "founded in"]}, "city"])
COMPANY = Span(0, 5, "company")
CITY = Span(9, 14, "city")
BASED_IN = Relation(COMPANY, "based in", CITY)


def create_gold(text_count):
    """Return distinct texts, each with two entities and one relation."""
    return [
        Example(f"Nokia of Espoo, report {index}", (COMPANY, CITY), (BASED_IN,), row_index=index)
        for index in range(text_count)
    ]


def drop_relations(examples, indices):
    return [example._replace(relations=()) if index in indices else example for index, example in enumerate(examples)]


class ReplayModel:
    def __init__(self, predictions, seen_texts=None, schema=SCHEMA):
        self.schema = schema
        self.seen_texts = seen_texts or SeenTexts()
        self.requested_thresholds = []
        self._predictions = {prediction.text: prediction for prediction in predictions}

    def extract_examples(self, texts, threshold=None, between_batches=None):
        self.requested_thresholds.append(threshold)
        return (self._predictions.get(text, Example(text)) for text in texts)


def export_from_doccano(row, row_id):
    """Return an imported row as doccano exports it: with ids of its own, the metadata, the labels, then the comments."""
    metadata = {key: value for key, value in row.items() if key not in ("text", "entities", "relations")}
    id_offset = 1000 * row_id
    entities = [entity | {"id": entity["id"] + id_offset} for entity in row["entities"]]
    relations = [
        relation
        | {"id": id_offset + index, "from_id": relation["from_id"] + id_offset, "to_id": relation["to_id"] + id_offset}
        for index, relation in enumerate(row["relations"])
    ]
    return {"id": row_id, "text": row["text"], **metadata, "entities": entities, "relations": relations, "Comments": []}
