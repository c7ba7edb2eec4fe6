"""Every option of every command, declared once. Flags, YAML keys and help texts come from here."""

from uie_distill.options.base import Options
from uie_distill.options.chat import ChatOptions
from uie_distill.options.data import CheckOptions, GoldOptions, LabelOptions, SchemaOptions
from uie_distill.options.deployment import PredictOptions, ServeOptions
from uie_distill.options.evaluation import EvaluateOptions, SuggestOptions
from uie_distill.options.labelling import DistillOptions, LabellingOptions, RunOptions, TeacherOptions
from uie_distill.options.models import DeviceOptions, ExportOptions, ModelOptions
from uie_distill.options.training import FinetuneOptions, LoopOptions, TrainOptions

__all__ = [
    "ChatOptions",
    "CheckOptions",
    "DeviceOptions",
    "DistillOptions",
    "EvaluateOptions",
    "ExportOptions",
    "FinetuneOptions",
    "GoldOptions",
    "LabelOptions",
    "LabellingOptions",
    "LoopOptions",
    "ModelOptions",
    "Options",
    "PredictOptions",
    "RunOptions",
    "SchemaOptions",
    "ServeOptions",
    "SuggestOptions",
    "TeacherOptions",
    "TrainOptions",
]
