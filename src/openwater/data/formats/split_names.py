"""Which split the name of a folder or a file stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that say what a folder holds, not which flight it came from.
ROLE_WORD = re.compile(
    "(jpeg|png)?images?|imgs?|labels?|labell?ed|annotations?|data|obj|set|split|default|dev|challenge"
    "|ground|truth|positive|negative"
)
# Beside a split's name these say no more, though on their own they may tell two folders apart.
CONTENT_WORD = re.compile(
    f"{ROLE_WORD.pattern}|photos?|pictures?|pics?|frames?|videos?|sequences?|tiles?|patches|samples?|files?"
    "|lists?|dataset|subset|sets|part|folder|dir|instances|annos?|anns?|gt|jpe?g|png|xmls?|json|txt"
    "|coco|voc|yolo|rgb|ir|thermal"
)
_ANY_SPLIT = "|".join(sorted(SPLIT_WORDS, key=len, reverse=True))
_CONTENTS = f"(?:{CONTENT_WORD.pattern}){{0,3}}"
_RUN_TOGETHER = re.compile(f"{_CONTENTS}(?P<split>{_ANY_SPLIT}){_CONTENTS}")
_STRUCTURE = re.compile(f"(?:{ROLE_WORD.pattern}|{_ANY_SPLIT}){{1,8}}")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LIST_WORD = "(?:lists?|files?|images|imgs|set|split|ids|names|paths)"
_LIST_NAME = re.compile(rf"(?:{_LIST_WORD}[ _.-]?)*({_ANY_SPLIT})(?:[ _.-]?{_LIST_WORD})*")


@lru_cache(maxsize=4096)
def telling_words(name: str) -> tuple[str, ...]:
    """Its words less those for what it holds: `test` of `testImages`, `testimages` and `test_images_2`."""
    spaced = re.sub(r"train[ _+-]?val(id(ation)?)?", "trainval", _WORD_START.sub(" ", name).casefold())
    words = re.findall(r"[^\W\d_]+", spaced)
    words = [match["split"] if (match := _RUN_TOGETHER.fullmatch(word)) else word for word in words]
    return tuple(word for word in words if not CONTENT_WORD.fullmatch(word))


def named_split(name: str) -> str | None:
    """A split's word must be the last that tells anything, so `training_vessel` names none."""
    words = telling_words(name)
    if not words or {"train", "test"} <= {SPLIT_WORDS.get(word) for word in words}:  # `train_test_split`
        return None
    return SPLIT_WORDS.get(words[-1])


def mentioned_split(name: str) -> str | None:
    """The first split among its words, as in `instances_test_nogt`."""
    return next((SPLIT_WORDS[word] for word in telling_words(name) if word in SPLIT_WORDS), None)


@lru_cache(maxsize=4096)
def is_structure(folder: str) -> bool:
    """True of `images`, `train2017` and `testImages`; false of `flight_3`, `images_2` and `train_rgb`."""
    words = re.findall(r"[^\W\d_]+", folder.casefold())
    if mentioned_split(folder):
        return bool(_STRUCTURE.fullmatch("".join(words)))
    return all(map(ROLE_WORD.fullmatch, words)) and not any(map(str.isdigit, folder))


def paired_splits(names: Iterable[str]) -> dict[str, str]:
    """The splits of names that differ in nothing else but numbers, such as `seatrain` and `seatest`."""
    alike: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in names:
        plain = re.sub(r"[\W\d_]+", "", name.casefold())
        for match in re.finditer(f"({_ANY_SPLIT})(?!e[der])", plain):  # not `trainer` beside `tester`
            alike[plain[: match.start()], plain[match.end() :]][name] = SPLIT_WORDS[match[1]]
    groups = [group for group in alike.values() if len(set(group.values())) > 1]
    return {name: split for group in groups for name, split in group.items()}


def list_word(stem: str) -> str | None:
    """The split's word in a list's name, such as `val_files`; None for `test_001` and VOC's `boat_train`."""
    match = _LIST_NAME.fullmatch(stem.casefold())
    return match[1] if match else None
