"""The Methods of a report, gathered from all its sections with nothing said twice."""

from collections.abc import Callable, Iterator, Sequence

from otoptic.report.prose.statistics import estimates, further_analyses, software
from otoptic.report.prose.training import split_sentences, training_sentences
from otoptic.report.prose.words import listed
from otoptic.report.results import Result

Paragraph = tuple[str, str]
"""Its heading and its text."""


def _sections(numbers: Sequence[int]) -> str:
    return f"section{'s' if len(numbers) > 1 else ''} {listed(numbers)}"


def _merged(sections: Sequence[Result], write: Callable[[Result], list[str]]) -> str:
    """A sentence that holds for only some sections names them."""
    where: dict[str, dict[int, None]] = {}
    for number, section in enumerate(sections, 1):
        for sentence in write(section):
            where.setdefault(sentence, {})[number] = None
    return " ".join(
        sentence
        if len(numbers) == len(sections)
        else f"{sentence[:-1]} ({_sections(list(numbers))})."
        for sentence, numbers in where.items()
    )


def _models(sections: Sequence[Result]) -> Iterator[Paragraph]:
    """The first model in full. Each other one by how it differs from the most alike before it."""
    told: dict[str, dict[str, str]] = {}
    for number, section in enumerate(sections, 1):
        for model in section["models"]:
            name, sentences = model["name"], training_sentences(model, section)
            if told.get(name) == sentences:
                continue
            name += f" (section {number})" if name in told else ""
            yield f"Model {name}", _difference(sentences, told)
            told[name] = sentences


def _difference(sentences: dict[str, str], told: dict[str, dict[str, str]]) -> str:
    """Only a model that speaks of no further topic can stand for this one."""
    changes = {
        name: [text for topic, text in sentences.items() if other.get(topic) != text]
        for name, other in told.items()
        if other.keys() <= sentences.keys()
    }
    nearest = min(changes, key=lambda name: len(changes[name]), default=None)
    if nearest is None or 2 * len(changes[nearest]) > len(sentences):
        return " ".join(sentences.values())
    if not changes[nearest]:
        return f"As {nearest}."
    return " ".join([f"As {nearest}, except for the following.", *changes[nearest]])


def methods(sections: Sequence[Result]) -> list[Paragraph]:
    paragraphs = [
        *_models(sections),
        ("Splits", _merged(sections, split_sentences)),
        ("Statistics", _merged(sections, estimates)),
        ("Further analyses", _merged(sections, further_analyses)),
        ("Software", _merged(sections, software)),
    ]
    return [(heading, text) for heading, text in paragraphs if text]
