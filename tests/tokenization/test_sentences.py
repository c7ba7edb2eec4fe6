from itertools import pairwise

import numpy as np
import pytest

from uie_distill.tokenization.sentences import find_sentence_starts


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Li went home. ", "他在北京。", "1947年出版。", "她说：“好。”", "“不好！”", "Ms. Wu left."],
        ['The pipe is 5" long. ', "It broke. ", 'She said "no." ', '"Yes," he said.'],
        ["Tim Valentine, D-N.C. , voted."],
        ["Quarterly report\n", "Sales of the firm rose in the last three months\nof the year.\r\n\r\n", "Outlook"],
        ["The company was founded in the year 1903 by\nHenry Ford and eleven other investors."],
        ["😀 One is here. ", "Two is here. ..."],
        ["  ... Only one sentence."],
        [""],
    ],
)
def test_sentence_boundaries(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in pairwise([*find_sentence_starts(text), len(text)])] == sentences


@pytest.mark.parametrize("seed", range(5))
def test_boundaries_do_not_depend_on_the_block_in_which_a_sentence_falls(seed):
    lengths = np.random.default_rng(seed).choice([1, 5, 30, 400], 60, p=[0.3, 0.4, 0.25, 0.05])
    sentences = ["Dr. Wu saw " + "word " * length + "here. " for length in lengths]
    expected = np.cumsum([0, *map(len, sentences[:-1])]).tolist()
    assert find_sentence_starts("".join(sentences)) == expected
