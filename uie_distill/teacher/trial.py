"""A trial on a few texts: the teacher's answers, and the projected tokens of the whole job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uie_distill.core.records import Example
from uie_distill.core.schema import Schema
from uie_distill.teacher.answers import Answer, TokenUsage, sum_usage
from uie_distill.teacher.conversion import AnswerConverter
from uie_distill.teacher.protocol import LabellingJob, Teacher


def _format_example(example: Example, schema: Schema) -> Iterator[str]:
    entities = [f"{span.type}: {example.get_text(span)}" for span in example.spans if span.type in schema.top_level]
    relations = [
        f"{example.get_text(relation.subject)} -> {relation.predicate} -> {example.get_text(relation.object)}"
        for relation in example.relations
    ]
    yield example.text
    yield from (f"    {label}" for label in dict.fromkeys(entities + relations or ["(no labels)"]))


def project_usage(answers: Sequence[Answer], text_count: int) -> TokenUsage | None:
    usages = [answer.usage for answer in answers if answer.usage]
    if not usages:
        return None
    return TokenUsage(*(round(tokens * text_count / len(usages)) for tokens in sum_usage(usages)))


def run_trial(teacher: Teacher, job: LabellingJob, converter: AnswerConverter, text_count: int) -> None:
    """Label a sample of the job's texts and print the answers. They are recorded, so the full job reuses them."""
    sample = job.selection.sample(text_count)
    recorded_answers = teacher.collect_answers(replace(job, selection=sample))
    answers = {index: answer for answer in recorded_answers if (index := sample.find_index(answer.text)) is not None}
    for index in sorted(answers):
        print(*_format_example(converter.convert(answers[index]), converter.schema), sep="\n", end="\n\n")
    converter.diagnostics.report()
    print(f"The teacher answered {len(answers):,} of {len(sample):,} trial texts. The whole job has {len(job.selection):,}.")
    if usage := project_usage(list(answers.values()), len(job.selection)):
        print(f"Projected for the whole job: {usage}.")
    print("Run the command without --trial to label the rest.")
