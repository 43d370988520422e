"""Pieces of text, against the tokenizer's decoding of everything at once."""

import checkpoints
import numpy as np
import pytest
from infini.generation.text import Detokenizer, StopFilter

TEXT = " the é a中文 🙂\n b"


def wrapped(reference, folder):
    return checkpoints.read_tokenizer(checkpoints.write(folder, tokenizer=reference))


def pieces(tokenizer, ids, prompt=()):
    detokenizer = Detokenizer(tokenizer, prompt)
    return [*map(detokenizer.add, ids), detokenizer.finish()]


@pytest.mark.parametrize("kind", ["byte_level", "sentence_piece", "metaspace"])
def test_pieces_join_to_the_whole(kind, tmp_path):
    reference = getattr(checkpoints, kind)()
    tokenizer, valid = wrapped(reference, tmp_path), reference.encode(TEXT).ids
    size, rng = reference.get_vocab_size(), np.random.default_rng(0)
    pool = [*valid, checkpoints.EOS, *range(size - 6, size + 1)]
    sequences = [valid[:end] for end in range(len(valid) + 1)]
    sequences += [rng.choice(pool, 12).tolist() for _ in range(500)]
    for ids in sequences:
        assert "".join(pieces(tokenizer, ids)) == reference.decode(ids)


@pytest.mark.parametrize("kind", ["byte_level", "sentence_piece", "metaspace"])
@pytest.mark.parametrize("text", ["a", "a ", " ", "a\n", "中文", "b🙂", "a</s>\n"])
def test_an_answer_continues_its_prompt(kind, text, tmp_path):
    reference = getattr(checkpoints, kind)()
    tokenizer, prompt = wrapped(reference, tmp_path), reference.encode(text).ids
    words = reference.encode(TEXT, add_special_tokens=False).ids
    for answer in (words, words[1:], [checkpoints.EOS, *words], words[:1]):
        joined = reference.decode(prompt) + "".join(pieces(tokenizer, answer, prompt))
        assert joined == reference.decode(prompt + answer)


def test_a_new_text_starts_after_a_special_token(tmp_path):
    reference = checkpoints.sentence_piece()
    tokenizer, the = wrapped(reference, tmp_path), reference.token_to_id("▁the")
    assert "".join(pieces(tokenizer, [the, the], [the, checkpoints.EOS])) == "the the"


def test_characters_stream_whole_and_at_once(tmp_path):
    reference = checkpoints.byte_level()
    streamed = pieces(wrapped(reference, tmp_path), reference.encode(TEXT).ids)
    assert [piece for piece in streamed if piece] == list(TEXT)


def test_only_the_last_tokens_are_decoded(tmp_path):
    reference = checkpoints.sentence_piece()
    tokenizer, lengths = wrapped(reference, tmp_path), []
    tokenizer.decode = lambda ids: lengths.append(len(ids)) or reference.decode(ids)
    pieces(tokenizer, reference.encode(TEXT * 20).ids)
    assert max(lengths) < 20


@pytest.mark.parametrize(
    ("stops", "given", "passed", "stopped"),
    [
        ([], ["a", "b"], ["a", "b", ""], False),
        (["END"], ["aE", "N", "Db"], ["a", "", "", ""], True),
        (["END"], ["aE", "Nx", "E"], ["a", "ENx", "", "E"], False),
        (["aab"], ["a", "a", "a", "b"], ["", "", "a", "", ""], True),
        (["c", "b"], ["abc"], ["a", ""], True),
    ],
)
def test_stop_texts(stops, given, passed, stopped):
    stop_filter = StopFilter(stops)
    assert [*map(stop_filter.add, given), stop_filter.finish()] == passed
    assert stop_filter.stopped == stopped
