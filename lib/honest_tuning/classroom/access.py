"""Access control: join codes, tokens, the host's passphrase, nicknames and rate limiting."""

import hashlib
import math
import os
import secrets
import threading
import time
import unicodedata
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from honest_tuning.classroom import limits
from honest_tuning.errors import InputError

CODE_LENGTH = 6
_CODE_ALPHABET = "BCDFGHJKMNPQRSTVWXZ23456789"
"""Excludes vowels, so that no code spells a word, and the confusable 0, O, 1, I and L."""
HOLDOUT_SEEDS = range(1_000_000, 2**32)
"""Disjoint from the seeds of all lesson pages and commands, so none shows a round's test scores."""
PASSPHRASE_VARIABLE = "HONEST_TUNING_PASSPHRASE"

_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # Required by emoji and Persian.
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_MAX_RECORDED_FAILURES = 50_000


def generate_code() -> str:
    return "".join(secrets.choice(_CODE_ALPHABET) for _index in range(CODE_LENGTH))


def normalize_code(text: str) -> str:
    """Return the alphanumeric characters of `text` in upper case.

    The result is truncated to `CODE_LENGTH + 1` characters, so overlong input matches no code.
    """
    return "".join(filter(str.isalnum, text[:100])).upper()[: CODE_LENGTH + 1]


def generate_token() -> str:
    return secrets.token_hex(16)


def hash_token(token: str) -> str:
    """Return the digest that is stored for `token`. 128 random bits need no salt or slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def generate_holdout_seed() -> int:
    return HOLDOUT_SEEDS.start + secrets.randbelow(HOLDOUT_SEEDS.stop - HOLDOUT_SEEDS.start)


def is_passphrase_required() -> bool:
    return bool(os.environ.get(PASSPHRASE_VARIABLE))


def is_correct_passphrase(text: str) -> bool:
    return secrets.compare_digest(hash_token(text), hash_token(os.environ[PASSPHRASE_VARIABLE]))


def sanitize_nickname(text: str) -> str:
    """Return `text` as one line without control, invisible or bidirectional format characters."""
    words = unicodedata.normalize("NFC", text).split()
    nickname = " ".join("".join(filter(_is_allowed_character, " ".join(words))).split())
    if not make_nickname_key(nickname):
        raise InputError("Type a nickname.")
    if len(nickname) > limits.MAX_NICKNAME_LENGTH:
        raise InputError(
            "A nickname has at most {limit:n} characters; this one has {length:n}.",
            limit=limits.MAX_NICKNAME_LENGTH,
            length=len(nickname),
        )
    return nickname


def make_nickname_key(nickname: str) -> str:
    """Return a uniqueness key that ignores case, width, spaces, joiners and variation selectors."""
    return "".join(
        character
        for character in unicodedata.normalize("NFKC", nickname).casefold()
        if character not in f" {_JOINERS}"
        and "VARIATION SELECTOR" not in unicodedata.name(character, "")
    )


def _is_allowed_character(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cf", "Cs")
    return character in _JOINERS or not (is_control or character in _BLANK_LETTERS)


class ClientIdentity(NamedTuple):
    browser_token: str
    ip_address: str


class _FailedAttempt(NamedTuple):
    client: ClientIdentity
    value_hash: int
    expires_at: float


class RateLimiter:
    """Limits the distinct incorrect values of a secret, per browser and per IP address.

    A blocked browser does not increase its address's count, so one student cannot block the
    others on the same network. A client that deletes its cookie reaches the address's limit.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: deque[_FailedAttempt] = deque(maxlen=_MAX_RECORDED_FAILURES)
        self._lock = threading.Lock()

    def check_attempt(
        self, client: ClientIdentity, value: str, is_correct: Callable[[str], bool]
    ) -> bool:
        """Return `is_correct(value)`, or raise without calling it if `client` is at a limit."""
        with self._lock:
            now = self._clock()
            while self._failures and self._failures[0].expires_at <= now:
                self._failures.popleft()
            browser_failures = [
                failure
                for failure in self._failures
                if failure.client.browser_token == client.browser_token
            ]
            address_failures = [
                failure
                for failure in self._failures
                if failure.client.ip_address == client.ip_address
            ]
            for failures, limit in (
                (browser_failures, limits.MAX_FAILURES_PER_BROWSER),
                (address_failures, limits.MAX_FAILURES_PER_ADDRESS),
            ):
                if len(failures) >= limit:
                    raise InputError(
                        "Too many wrong attempts. Try again in {minutes:n} min.",
                        minutes=math.ceil((failures[0].expires_at - now) / 60),
                    )
            if is_correct(value):
                return True
            # A repeated value counts once, because a whole class may open one outdated link.
            recorded = {failure.value_hash for failure in browser_failures + address_failures}
            if hash(value) not in recorded:
                expires_at = now + 60 * limits.RATE_LIMIT_WINDOW_MINUTES
                self._failures.append(_FailedAttempt(client, hash(value), expires_at))
            return False
