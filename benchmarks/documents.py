"""Triple F1 on test texts joined into documents, the cost of segmentation on single texts, and time against length.

--lengths lists the characters of the timed documents. --timings false prints only F1.
"""

from itertools import batched, cycle, islice

from common import parse_arguments, time_call

from uie_distill import Extractor
from uie_distill.core.records import Example
from uie_distill.data.datasets import load_test
from uie_distill.evaluation.metrics import compute_scores
from uie_distill.machine import keep_freed_memory
from uie_distill.options import LabelOptions

TEXTS_PER_DOCUMENT = (1, 2, 8, 100)
REPEAT_COUNT = 3


def join_examples(examples, separator):
    text = ""
    spans = []
    relations = []
    unaligned_triples = []
    for example in examples:
        offset = len(text)
        spans += [span.shift(offset) for span in example.spans]
        relations += [relation.shift(offset) for relation in example.relations]
        unaligned_triples += example.unaligned_triples
        text += example.text + separator
    return Example(text.removesuffix(separator), tuple(spans), tuple(relations), unaligned_triples=tuple(unaligned_triples))


def score_documents(model, gold, texts_per_document, match, separator):
    documents = [join_examples(group, separator) for group in batched(gold, texts_per_document)]
    predictions = model.extract_examples(document.text for document in documents)
    return 100 * compute_scores(predictions, documents, model.schema, match)["relation_f1"]


def print_segmentation_cost(model, unsegmented_model, texts):
    """The two models alternate, so that a change in the machine's load affects both."""
    segmented_seconds = []
    unsegmented_seconds = []
    for _ in range(REPEAT_COUNT):
        segmented_seconds.append(time_call(model, texts))
        unsegmented_seconds.append(time_call(unsegmented_model, texts))
    throughput = len(texts) / min(segmented_seconds)
    unsegmented_throughput = len(texts) / min(unsegmented_seconds)
    print(f"single texts: {throughput:.0f} texts/s, and {unsegmented_throughput:.0f} with --max_sentences 0")


def print_document_times(model, corpus, lengths):
    for length in lengths:
        document = "".join(islice(cycle(corpus), length))
        print(f"{length:,} characters: {time_call(model, document):.1f} s")


def main():
    defaults = {"match": "span", "separator": " ", "threads": None, "timings": "true", "lengths": "100000,1000000"}
    args = parse_arguments(__doc__, "student", "test", **defaults)
    keep_freed_memory()
    model = Extractor.load(args.student, threads=args.threads)
    gold = load_test(args.test, LabelOptions(), model.schema)
    for count in TEXTS_PER_DOCUMENT:
        print(f"{count} texts a document: triple F1 {score_documents(model, gold, count, args.match, args.separator):.1f}")
    if args.timings == "true":
        texts = [example.text for example in gold]
        unsegmented_model = Extractor.load(args.student, threads=args.threads, max_sentences=0)
        print_segmentation_cost(model, unsegmented_model, texts)
        lengths = [int(length) for length in args.lengths.split(",") if length]
        print_document_times(model, args.separator.join(texts), lengths)


if __name__ == "__main__":
    main()
