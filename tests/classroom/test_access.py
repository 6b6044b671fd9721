import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honest_tuning.classroom.access import (
    ClientIdentity,
    RateLimiter,
    generate_code,
    normalize_code,
    sanitize_nickname,
)
from honest_tuning.errors import InputError

is_correct = "correct".__eq__


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Ada \n Lovelace ", "Ada Lovelace"),
        ("Zoe\u0308", "Zoë"),
        ("\u202eadA\x00", "adA"),
        ("👩\u200d🔬", "👩\u200d🔬"),
        ("=1+1 <b>", "=1+1 <b>"),
        ("x" * 20, "x" * 20),
    ],
)
def test_sanitize_nickname_normalizes_and_retains_visible_characters(text, expected):
    assert sanitize_nickname(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "Type a"), (" \u200b\u200d", "Type a"), ("\u3164", "Type a"), ("x" * 21, "at most 20")],
)
def test_invisible_or_overlong_nickname_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        sanitize_nickname(text)


@given(st.text(st.characters(), max_size=25))
def test_accepted_nickname_is_one_line_within_the_length_limit(text):
    with suppress(InputError):
        nickname = sanitize_nickname(text)
        assert nickname.splitlines() == [nickname.strip()]
        assert len(nickname) <= 20
        assert not {"Cc", "Cs"} & set(map(unicodedata.category, nickname))


def test_normalize_code_ignores_case_and_separators_but_not_a_suffix():
    code = generate_code()
    assert normalize_code(f" {code[:3].lower()}-{code[3:]} ") == code
    assert normalize_code(code * 1000) != code


def test_browser_limit_does_not_block_other_browsers(clock):
    limiter, client = RateLimiter(clock), ClientIdentity("blocked", "school")
    for attempt in range(10):
        assert not limiter.check_attempt(client, f"wrong {attempt}", is_correct)
    clock.now += 61
    for value in ("correct", *map(str, range(500))):
        with pytest.raises(InputError, match="in 4 min"):
            limiter.check_attempt(client, value, is_correct)
    assert limiter.check_attempt(ClientIdentity("other", "school"), "correct", is_correct)
    clock.now += 240
    assert limiter.check_attempt(client, "correct", is_correct)


def test_address_limit_applies_across_browser_tokens(clock):
    limiter = RateLimiter(clock)
    for attempt in range(200):
        limiter.check_attempt(
            ClientIdentity(f"new {attempt}", "home"), f"wrong {attempt}", is_correct
        )
    with pytest.raises(InputError, match="Too many"):
        limiter.check_attempt(ClientIdentity("new", "home"), "correct", is_correct)
    assert limiter.check_attempt(ClientIdentity("other", "school"), "correct", is_correct)


def test_repeated_incorrect_value_counts_once_per_address(clock):
    limiter = RateLimiter(clock)
    for index in range(400):
        limiter.check_attempt(ClientIdentity(str(index), "school"), "outdated", is_correct)
    assert limiter.check_attempt(ClientIdentity("0", "school"), "correct", is_correct)
