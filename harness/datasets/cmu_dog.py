"""CMU Document Grounded Conversations (Zhou, Prabhumoye and Black 2018), read from its zip."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

from harness.datasets.download import Download, fetch
from harness.errors import HarnessError
from harness.protocol import Example

COMMIT = "618a14f27546165859305649aa84e6ac8710bb63"
URL = f"https://github.com/festvox/datasets-CMU_DoG/archive/{COMMIT}.zip"
# GitHub makes the zip afresh and its bytes vary, so the content is what is checked.
FINGERPRINTS = {
    "train": "0065d724299a4590",
    "valid": "9bea278e8254dc66",
    "test": "d5800bee38c86226",
}
FILMS_FINGERPRINT = "f87ce3ddbca2252a"
SAMPLE_SIZE = 2000

# A conversation that the archive holds in two splits belongs to the earlier one here.
_PRECEDENCE = ("test", "valid", "train")
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z])")

Sections = Sequence[tuple[str, ...]]  # the facts of each of a film's four sections


def load(folder: Path, split: str) -> list[Example]:
    """The examples of `train`, `valid`, `test` or `test-2k`."""
    # A browser saves the archive with the repository's name in front.
    archive = min(folder.glob(f"*{COMMIT}.zip"), default=None) or fetch(
        Download(URL, f"{COMMIT}.zip", check=_check), folder
    )
    if split == "test-2k":
        return _sample(_read_split(archive, "test"))
    return _read_split(archive, split)


def fingerprint(examples: Sequence[Example]) -> str:
    """A short digest of the ids and responses."""
    lines = "".join(f"{example.id}\t{example.response}\n" for example in examples)
    return _sha256(lines)[:16]


def _check(archive: Path) -> None:
    try:
        for split in FINGERPRINTS:
            _read_split(archive, split)
    except HarnessError as error:
        raise HarnessError(f"what arrived is not CMU DoG: {error.__cause__}") from error


def _read_split(path: Path, split: str) -> list[Example]:
    try:
        with ZipFile(path) as archive:
            examples = list(_examples(archive, split))
        if fingerprint(examples) != FINGERPRINTS[split]:
            raise ValueError(f"its {split} conversations differ from the published ones")
    except (OSError, BadZipFile, zlib.error, ValueError, LookupError, TypeError) as error:
        raise HarnessError(
            f"{path} is not a sound copy of CMU DoG ({error}). "
            f"Move it away, and it will be downloaded again from {URL}"
        ) from error
    return examples


def _examples(archive: ZipFile, split: str) -> Iterator[Example]:
    members: dict[str, dict[str, str]] = {name: {} for name in (*_PRECEDENCE, "WikiData")}
    for member in archive.namelist():
        path = PurePosixPath(member)
        if path.suffix == ".json" and path.parent.name in members:
            members[path.parent.name][path.stem] = member
    documents = [json.loads(archive.read(member)) for member in members["WikiData"].values()]
    films = {document["wikiDocumentIdx"]: _sections(document) for document in documents}
    if _sha256(json.dumps(films, sort_keys=True))[:16] != FILMS_FINGERPRINT:
        raise ValueError("its documents differ from the published ones")
    earlier = _PRECEDENCE[: _PRECEDENCE.index(split)]
    ids = set(members[split]).difference(*(members[name] for name in earlier))
    for conversation_id in sorted(ids):
        conversation = json.loads(archive.read(members[split][conversation_id]))
        sections = films[conversation["wikiDocumentIdx"]]
        yield from _conversation_examples(conversation_id, conversation["history"], sections)


def _conversation_examples(
    conversation_id: str, messages: list[dict[str, Any]], sections: Sections
) -> Iterator[Example]:
    """One example per turn but the first. A turn is a run of messages by one speaker."""
    history: tuple[str, ...] = ()
    spoken = (message for message in messages if message["text"].strip())
    for _, same_speaker in groupby(spoken, key=lambda message: message["uid"]):
        run = list(same_speaker)
        turn = _tidy(" ".join(message["text"] for message in run))
        if history:
            facts = sections[run[0]["docIdx"]]
            yield Example(
                id=f"{conversation_id}:{len(history)}",
                history=history,
                facts=facts,
                response=turn,
                references=(turn,),
                gold_facts=facts,
                group=conversation_id,
            )
        history += (turn,)


def _sections(document: Mapping[str, Any]) -> Sections:
    about = document["0"]
    overview = (
        *(
            _tidy(f"{field}: {about[field]}")
            for field in ("movieName", "year", "director", "genre")
        ),
        *_sentences(about["introduction"]),
        *map(_tidy, about["cast"] + about["critical_response"] + about["rating"]),
    )
    return [overview, *(_sentences(document[scene]) for scene in "123")]


def _sample(examples: list[Example]) -> list[Example]:
    """The examples whose ids have the smallest digests, in their own order."""
    chosen = set(sorted((example.id for example in examples), key=_sha256)[:SAMPLE_SIZE])
    return [example for example in examples if example.id in chosen]


def _sentences(text: str) -> tuple[str, ...]:
    return tuple(_SENTENCE_END.split(_tidy(text)))


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
