import hashlib
import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge import protocol
from firmware_bridge.protocol import Data, Done, Heartbeat, Offer, Parser, Refuse, Trigger, Triggered, Want, encode

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
tags, numbers = st.binary(min_size=4, max_size=4), st.integers(0, 2**32 - 1)
messages = st.one_of(
    st.just(Heartbeat()),
    st.builds(Offer, st.binary(min_size=32, max_size=32), numbers, numbers, st.just(b"R"), st.binary(max_size=64)),
    st.builds(Data, tags, numbers, st.binary(max_size=600)),
    st.builds(Want, tags, numbers),
    st.builds(Done, tags),
    st.builds(Refuse, tags, st.integers(0, 255)),
    st.builds(Trigger, numbers),
    st.builds(Triggered, numbers),
)


@seeded
@given(st.lists(messages, max_size=6), st.integers(1, 50))
def test_messages_survive_any_split(sent, step):
    stream, parser = b"".join(map(encode, sent)), Parser()
    assert [got for at in range(0, len(stream), step) for got in parser.feed(stream[at : at + step])] == sent


@seeded
@given(st.binary(max_size=300), messages)
def test_noise_is_dropped_and_costs_no_later_message(noise, message):
    assert Parser().feed(noise + encode(message)) == [message]


@seeded
@given(messages, messages, st.integers(0), st.integers(0, 3), st.binary(max_size=3))
def test_damage_never_becomes_another_message(first, second, at, removed, inserted):
    frame = encode(first)
    at %= len(frame)
    damaged = frame[:at] + inserted + frame[at + removed :]
    assert Parser().feed(damaged + encode(second)) in ([first, second], [second])


def test_a_line_with_no_delimiter_takes_bounded_memory():
    parser = Parser()
    for _ in range(100):
        assert parser.feed(b"\1" * 10_000) == []
    assert len(parser.unfinished) <= protocol.MAX_FRAME + 1
    assert parser.feed(encode(Heartbeat())) == [Heartbeat()]


def test_the_largest_chunk_fits_and_a_larger_does_not():
    largest = Data(b"abcd", 0x01010101, b"x" * protocol.MAX_CHUNK)
    assert Parser().feed(encode(largest) + encode(Data(b"abcd", 0, largest.chunk + b"x"))) == [largest]


def test_the_specifications_bytes_are_the_codes():
    text = (Path(__file__).parents[2] / "docs/serial-protocol.md").read_text()
    frames = [bytes.fromhex(frame) for frame in re.findall(r"^wire +((?:[0-9a-f]{2}\s+)+)", text, re.MULTILINE)]
    offer = Offer(hashlib.sha256(b"hello").digest(), 5, 250, b"R", b"A17")
    tag = offer.tag
    transfer = [offer, Want(tag, 0), Data(tag, 0, b"hel"), Want(tag, 3), Data(tag, 3, b"lo"), Done(tag)]
    assert frames == [*map(encode, [Heartbeat(), *transfer, Refuse(tag, 3), Trigger(7), Triggered(7)])]
