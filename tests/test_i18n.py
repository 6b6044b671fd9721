import json
import re
import string

import pytest
from sklearn.metrics import get_scorer_names

from honest_tuning.i18n import Message, current_language, format_number, get_language_names
from streamlit_app import COURSE
from tests.support.messages import LOCALE_DIRECTORY, extract_messages, read_catalog
from tests.support.pages import AppDriver

PAGES = [name for pages in COURSE.values() for name in pages]
LANGUAGES = get_language_names()
GERMAN_CATALOG = read_catalog(LOCALE_DIRECTORY / "de.po")
SCORE_NOUN = re.compile(
    r"((?<![\w-])(a|the|no|its|best|mean|test|validation|inner|outer|corrected|measured|fold)|'s)"
    r" scores?\b"
)


def remove_fields(template):
    """Return the literal text of `template` in lower case."""
    return "".join(literal for literal, *_field in string.Formatter().parse(template)).lower()


def get_plural_forms(text):
    return (text,) if isinstance(text, str) else text


def extract_markup(template):
    """Return the fields of `template` with their format specs, and its Markdown tokens."""
    fields = {(name, spec) for _text, name, spec, _conversion in string.Formatter().parse(template)}
    return fields - {(None, None)}, sorted(re.findall(r"\*+|:orange\[|:blue\[|\n|`", template))


@pytest.mark.parametrize("language", list(LANGUAGES)[1:])
def test_every_message_is_translated_with_the_same_markup(language):
    catalog = read_catalog(LOCALE_DIRECTORY / f"{language}.po")
    assert {message.id for message in catalog} == {message.id for message in extract_messages()}
    for message in (message for message in catalog if message.id):
        assert not message.fuzzy, message.id
        for original, translation in zip(
            get_plural_forms(message.id), get_plural_forms(message.string), strict=True
        ):
            assert translation, original
            assert extract_markup(translation) == extract_markup(original), original


def test_chinese_emphasis_is_not_adjacent_to_word_characters():
    """CommonMark does not parse `**` between a letter and punctuation such as % as emphasis."""
    for message in read_catalog(LOCALE_DIRECTORY / "zh.po"):
        for text in get_plural_forms(message.string) if message.id else ():
            for emphasis in re.finditer(r"(\*+)[^*]+\1", text):
                adjacent_characters = (
                    f" {text} "[emphasis.start()] + f" {text} "[emphasis.end() + 1]
                )
                assert not re.search(r"\w", adjacent_characters), text


def test_german_uses_informal_pronouns():
    translations = "\n".join(
        text for message in GERMAN_CATALOG for text in get_plural_forms(message.string)
    )
    assert not re.findall(r"(?<=[a-zäöüß,] )(Sie|Ihr\w*|Ihnen)\b", translations)


@pytest.mark.parametrize(
    ("language", "noun", "verb"), [("de", "score", "bewert"), ("zh", "分数", "打分")]
)
def test_score_has_one_translation(language, noun, verb):
    """The verb may replace the noun only where no article or adjective marks "score" as a noun."""
    mismatches = []
    for message in read_catalog(LOCALE_DIRECTORY / f"{language}.po"):
        for original, translation in zip(
            get_plural_forms(message.id), get_plural_forms(message.string), strict=True
        ):
            original_text, translated_text = map(remove_fields, (original, translation))
            terms = [noun] if SCORE_NOUN.search(original_text) else [noun, verb]
            has_term = any(term in translated_text for term in terms)
            if re.search(r"\bscores?\b", original_text) and not has_term:
                mismatches.append((original, translation))
    assert not mismatches


def collect_page_texts(driver):
    """Return the page's prose, labels, options and chart titles that contain Latin words."""
    texts = driver.expand_section("method").text.splitlines()
    for element in driver.app._tree:
        proto = getattr(element, "proto", None)
        texts += [getattr(proto, field, "") for field in ("label", "help", "alt", "placeholder")]
        texts += [getattr(option, "content", option) for option in getattr(proto, "options", [])]
        if getattr(proto, "spec", ""):
            titles = re.findall(r'"(?:title|text)": ("(?:[^"\\]|\\.)*")', proto.spec)
            texts += map(json.loads, titles)
    return {text for text in texts if isinstance(text, str) and re.search(r"[a-z]{3}", text)}


@pytest.mark.parametrize("page", PAGES)
def test_page_has_no_untranslated_text(page):
    query = {"guess": 50, "repeats": 5, "splits": 2, "peek": 1, "q1": "true", "tables": 5}
    query |= {"chosen": "fixed", "fresh": 1}
    english, german = (
        collect_page_texts(AppDriver(page, lang=lang, **query)) for lang in ("en", "de")
    )
    allowed = {message.id for message in GERMAN_CATALOG if message.id == message.string}
    allowed |= {*LANGUAGES.values(), *get_scorer_names()}
    allowed |= {"max_depth", "min_samples_leaf", "Fold 1"}
    assert len(german) > 3
    is_code = re.compile(r"\| max_depth=.*").fullmatch
    assert {text for text in english & german if not is_code(text)} <= allowed


def test_query_state_is_independent_of_language():
    driver = AppDriver("search", lang="de").set_control("search", "grid").set_control("budget", 4)
    assert driver.query == {"lang": "de", "search": "grid", "budget": "4"}
    assert driver.metrics["Validierung des Siegers"] == "93,0\N{NO-BREAK SPACE}%"
    assert driver.set_control("lang", "en").metrics["Winner's validation"] == "93.0%"
    assert driver.query == {"lang": "en", "search": "grid", "budget": "4"}


@pytest.mark.parametrize(
    ("value", "spec", "expected_english", "expected_german"),
    [
        (0.93734, "pct", "93.7%", "93,7\N{NO-BREAK SPACE}%"),
        (-0.0004, "+pt", "+0.0", "+0,0"),
        (-0.01234, "+pt2", "−1.23", "−1,23"),
        (1234567, "n", "1,234,567", "1.234.567"),
        (0.5, "g", "0.5", "0,5"),
        (float("nan"), "pct", "–", "–"),
    ],
)
def test_number_format_depends_on_locale(value, spec, expected_english, expected_german):
    assert format_number(value, spec) == expected_english
    token = current_language.set("de")
    try:
        assert format_number(value, spec) == expected_german
        assert str(Message("Rows")) == "Zeilen"
    finally:
        current_language.reset(token)
