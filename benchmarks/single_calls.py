"""One text a call: a student's memory over many calls, and its speed beside a one-label teacher on 512 characters."""

from itertools import cycle, islice

from common import get_peak_megabytes, parse_arguments, time_call

from uie_distill import Extractor
from uie_distill.data.texts import read_texts
from uie_distill.options import DeviceOptions
from uie_distill.teacher.prompt_model import PromptTeacher

CHARACTER_COUNT = 512
REPEAT_COUNT = 10


def print_memory_growth(student, texts, call_count):
    for call_number, text in enumerate(islice(cycle(texts), call_count), 1):
        student(text)
        if call_number in (call_count // 10, call_count):
            print(f"peak after {call_number:,} calls: {get_peak_megabytes():.0f} MB")


def print_call_rate(name, model, text):
    seconds = min(time_call(model, text) for _ in range(REPEAT_COUNT))
    print(f"{name}: {1 / seconds:.1f} calls a second")


def main():
    args = parse_arguments(__doc__, "student", "texts", teacher=None, calls=10_000, threads=None)
    student = Extractor.load(args.student, threads=args.threads)
    texts = list(read_texts(args.texts))
    print_memory_growth(student, texts, args.calls)
    if args.teacher:
        teacher = PromptTeacher.load(args.teacher, student.schema.types[:1], hardware=DeviceOptions(threads=args.threads))
        text = " ".join(texts)[:CHARACTER_COUNT]
        print_call_rate("student", student, text)
        print_call_rate("teacher", teacher, text)


if __name__ == "__main__":
    main()
