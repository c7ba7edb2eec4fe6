"""A model with a student's architecture, or its export, as the teacher. It reads each text once."""

from typing import Self

from uie_distill.common.hashes import compute_fingerprint
from uie_distill.inference.extractor import Extractor
from uie_distill.model.student import find_student, require_student_directory
from uie_distill.options import ModelOptions, TeacherOptions
from uie_distill.teacher.live import LocalModelTeacher
from uie_distill.teacher.protocol import TeacherRequest


def load_extractor(options: ModelOptions | TeacherOptions) -> Extractor:
    return Extractor.load(
        str(options.model_path),
        device=options.device,
        threads=options.threads,
        batch_size=options.batch_size,
        max_seq_len=options.max_seq_len,
        fast_cpu=options.fast_cpu,
        max_sentences=options.max_sentences,
        backend=options.backend,
        threshold=options.threshold,
        precision=options.precision,
    )


class OnePassTeacher(LocalModelTeacher):
    @classmethod
    def match_request(cls, request: TeacherRequest) -> Self | None:
        model_path = request.options.model_path
        return cls(request) if model_path and find_student(model_path) else None

    def get_identity(self) -> str:
        """The job's schema is not part of it: the model answers with its own."""
        options = self.options
        model_directory = require_student_directory(str(options.model_path))
        return compute_fingerprint(model_directory, options.max_seq_len, options.max_sentences, options.threshold)

    def load_model(self) -> Extractor:
        return load_extractor(self.options)
