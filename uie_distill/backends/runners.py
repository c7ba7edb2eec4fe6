"""Running a student for inference: a checkpoint on a framework, or an export on ONNX Runtime."""

from collections.abc import Iterator
from pathlib import Path

from uie_distill.backends import select_backend
from uie_distill.backends.network import Network
from uie_distill.backends.numpy_operators import create_numpy_layers
from uie_distill.backends.protocol import BatchFeatures, Runner
from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.model.operators import Layers, SpanOperators
from uie_distill.model.student import ONNX_FILE, Student
from uie_distill.options import DeviceOptions
from uie_distill.tokenization.batches import PackedRows


class NetworkRunner:
    """It scores pairs with the weights that `network` has now."""

    def __init__(self, student: Student, network: Network, batch_size: int | None = None) -> None:
        self.device = network.backend.device
        self._student = student
        self._network = network
        self._batch_size = batch_size
        parameters = {name: self._prepare_decoding(network.parameters[name]) for name in student.get_scoring_shapes()}
        self.scoring_layers: Layers[SpanOperators] = (
            Layers(network.backend.operators, parameters) if self.device == "gpu" else create_numpy_layers(parameters)
        )

    def _prepare_decoding(self, tensor: Tensor) -> Tensor:
        return tensor.detach() if self.device == "gpu" else self._network.backend.operators.to_numpy(tensor)

    def compute_features(self, rows: PackedRows) -> Iterator[BatchFeatures]:
        network = self._network
        for row_indices in network.plan_batches(rows.lengths, self._batch_size):
            batch = rows.select(row_indices)
            with network.backend.disable_gradients():
                inputs = network.backend.operators.transfer_arrays(network.build_inputs(batch))
                features = self._student.compute_features(network.layers, network.encode(inputs), inputs.position)
            features = {name: self._prepare_decoding(tensor) for name, tensor in features.items()}
            yield BatchFeatures(row_indices, batch.lengths, features)


def open_runner(
    student: Student, model_directory: Path, options: DeviceOptions, batch_size: int | None, precision: str | None
) -> Runner:
    """Without a `precision`, a GPU uses half precision and a CPU float32."""
    if (model_directory / ONNX_FILE).is_file():
        from uie_distill.backends.onnx.runner import OnnxRunner

        return OnnxRunner(student, model_directory, options, batch_size)
    backend = select_backend(options)
    precision = precision or ("float32" if backend.device == "cpu" else "auto")
    network = Network(backend, student.config, student.read_weights(model_directory), precision)
    return NetworkRunner(student, network, batch_size)
