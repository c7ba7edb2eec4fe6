"""Decoding uses one BLAS thread, and leaves the caller's setting as it was."""

from helpers import STORED
from threadpoolctl import ThreadpoolController

from uie_distill import Extractor
from uie_distill.inference.blas_threads import _get_blas_controller
from uie_distill.model.decoding import Decoder


def get_thread_counts():
    return {library["num_threads"] for library in _get_blas_controller().info()}


def test_decoding_uses_one_thread_and_restores_the_count(monkeypatch):
    counts_in_decoding = []
    decode = Decoder.decode

    def record_counts(*arguments):
        counts_in_decoding.append(get_thread_counts())
        return decode(*arguments)

    monkeypatch.setattr(Decoder, "decode", record_counts)
    extractor = Extractor.load(STORED / "v2" / "int8", threads=1)
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        counts_before = get_thread_counts()
        extractor("鲁迅出生于绍兴")
        assert get_thread_counts() == counts_before
    assert counts_in_decoding == [{1}]
