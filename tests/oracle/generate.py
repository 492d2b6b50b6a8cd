"""Prints seeded inputs with the results that openadapt-flow 2.4.0 gives, one JSON object a line.

    python tests/oracle/generate.py COUNT > tests/data/oracle.jsonl

`tests/suite/oracle.rs` reads that file, or the one that FLOWSTEP_TEST_ORACLE names.
"""

# ruff: noqa: SIM905

import base64
import io
import json
import random
import re
import sys
import warnings
from collections.abc import Iterator
from datetime import date
from typing import Any

from openadapt_flow.records.read import canonical_value
from openadapt_flow.records.schema import FieldSpec
from openadapt_flow.runtime import identity, identity_template
from openadapt_flow.runtime.replayer import identity_read_contradicts
from openadapt_flow.volatility import is_volatile_line
from PIL import Image, ImageDraw, ImageFont

Case = dict[str, Any]
RANDOM = random.Random(15)
TODAY = date(2027, 1, 7)
ROW_WORDS = """Ada Park Bo Lind Neil Nell Smith Smithe Ann Anne Marsh Clark Jr III K. M F J de MG4408 A01234 7734 MRN
1980-02-01 03/04/1975 12/34/56 Active pending review Knee referral Dr x-ray 45.20 2-3 Müller""".split()
MISREADINGS = [
    ("l", "1"),
    ("i", "l"),
    ("0", "O"),
    ("m", "rn"),
    ("d", "cl"),
    ("5", "S"),
    ("4", "7"),
    ("e", ""),
    ("a", "e"),
]
LINE_PARTS = """12:30 :45 9.15 09.15 24.15 pm at updated kl. 3 12 1,204 min h days ago just now moments today, of to page
(3) results new entries unread 2026-12-01 1980-02-01 31/02/2027 1.2.26 Jan March Sept may 3rd 2027 1975 Tue, Ada MRN""".split()
READ_TEXTS = """1,250|-007|12.50|-0.0|1 2|$1,234.50|(12.00)|€ 3,50|1.234,56|USD -4|4-|.5|1.2.3|2027-02-15|2027/2/5|202715
20270230|Feb 3, 2027|february 3 2027|3 Sept 2027|03-Mar-2027|03/04/2027|13/04/2027|4.4.2027|1/2/27|Checked|N|maybe
On  Hold|AB-12/c|--|Total due|""".replace("\n", "|").split("|")
PATTERN_PARTS = r"""a b 1 é - \d \w+ \s \b \. \- \< \Z $ ^ . .* [a-c] [^1] []a] [[a] [a&&b] [\w-] [+--] [\b] {1,2} {,2} { } {}
+ ? *? ++ (a|b) (?P<x>a)(?P=x) (b)\1 (?=a) (?!b) (?<=a) (?<!1) (?>a+) (?#c) \x61 \141 \u00e9 \h \z""".split()
PATTERN_TEXTS = [
    "",
    "a",
    "aa",
    "ab",
    "A1",
    "bb",
    "é",
    "a\n",
    "<",
    "[",
    "]",
    "&",
    "-",
    ",",
    "{",
    "a{}",
    "1.",
    "a b",
]


def misread_row(words: list[str]) -> str:
    words = list(words)
    for _ in range(RANDOM.choice([0, 1, 1, 1, 2])):
        index = RANDOM.randrange(len(words))
        word = words[index]
        words[index : index + 1] = RANDOM.choice([
            [""], [RANDOM.choice(ROW_WORDS)], [word, RANDOM.choice(ROW_WORDS)], [word[:2], word[2:]], [word + "|"],
            [word.replace(*RANDOM.choice(MISREADINGS))], [word.replace(*RANDOM.choice(MISREADINGS))], [word + "\b"],
        ])  # fmt: skip
    return " ".join(words).replace("\b ", "").replace("\b", "")


def generate_identity_case() -> Case:
    words = RANDOM.sample(ROW_WORDS, RANDOM.randint(2, 6))
    recorded = " ".join(words)
    examples, values = {}, {}
    if RANDOM.random() < 0.4:
        examples, values = (
            {"who": " ".join(words[:2])},
            {"who": " ".join(RANDOM.sample(ROW_WORDS, 2))},
        )
        recorded, words = misread_row(words), values["who"].split() + words[2:]
    template = identity_template.build_identity_template(
        recorded, param_examples=examples, salt_hex="0a"
    )
    is_hashed = template is not None and RANDOM.random() < 0.4
    verify = (
        identity_template.verify_template_identity
        if is_hashed
        else identity.verify_target_identity
    )
    results = []
    for row in dict.fromkeys(misread_row(words) for _ in range(8)):
        check = verify(
            template if is_hashed else recorded,
            row,
            params=values,
            param_examples=examples,
        )
        results.append([row, check.status, identity_read_contradicts(check)])
    anchor: Case = {"context_text": recorded}
    if is_hashed:
        anchor = {
            "identity_template": template.model_dump(
                exclude={"signal_hashes"}, exclude_defaults=True
            )
        }
    return {
        "kind": "identity",
        "anchor": anchor | {"ocr_text": "Open"},
        "examples": examples,
        "values": values,
        "results": results,
    }


def generate_volatility_case() -> Case:
    lines = [
        RANDOM.choice([" ", " ", ""]).join(
            RANDOM.choices(LINE_PARTS, k=RANDOM.randint(1, 3))
        )
        for _ in range(8)
    ]
    results = [[line, is_volatile_line(line, reference_date=TODAY)] for line in lines]
    return {"kind": "volatility", "today": TODAY.isoformat(), "results": results}


def generate_pattern_case() -> Case:
    flags = RANDOM.choice(["", "", "", "", "(?i)", "(?a)", "(?x) "])
    pattern = flags + "".join(RANDOM.choices(PATTERN_PARTS, k=RANDOM.randint(1, 3)))
    try:
        regex = re.compile(pattern, re.DOTALL)
    except re.error:
        return generate_pattern_case()
    matches = [text for text in PATTERN_TEXTS if regex.fullmatch(text)]
    # flowstep refuses a quantifier on a look-around.
    if not matches or re.search(r"\(\?<?[=!].\)(\(\?#c\))?[+*?{]", pattern):
        return generate_pattern_case()
    results = [
        [text, text in matches]
        for text in matches[:2] + RANDOM.sample(PATTERN_TEXTS, 4)
    ]
    return {"kind": "pattern", "pattern": pattern, "results": results}


def draw_identifier(text: str, size: int, offset: float, colour: str) -> bytes:
    image = Image.new("RGB", (size * 7, size + 8), "white")
    ImageDraw.Draw(image).text(
        (4 + offset, 3), text, fill=colour, font=ImageFont.load_default(size)
    )
    png = io.BytesIO()
    image.save(png, "PNG", optimize=True)
    return png.getvalue()


def generate_pixel_case() -> Case:
    recorded = list("MG" + "".join(RANDOM.choices("0123456789", k=7)))
    current = list(recorded)
    for _ in range(RANDOM.choice([0, 1, 1, 2, 5])):
        current[RANDOM.randrange(9)] = RANDOM.choice("0123456789OW")
    size = RANDOM.choice([11, 14, 20])
    offset, colour = (
        RANDOM.choice([0, 0, 0.5, 1, 3]),
        RANDOM.choice(["black"] * 6 + ["blue", "#444"]),
    )
    crops = [
        draw_identifier("".join(recorded), size, 0, "black"),
        draw_identifier("".join(current), size, offset, colour),
    ]
    is_mismatch = identity.verify_pixel_identity(*crops) is not None
    return {
        "kind": "pixels",
        "results": [[[base64.b64encode(crop).decode() for crop in crops], is_mismatch]],
    }


def generate_read_cases() -> Iterator[Case]:
    fields: list[Case] = [
        {"kind": kind}
        for kind in "text code date currency integer decimal boolean".split()
    ]
    fields += [{"kind": "date", "date_order": order} for order in ("dmy", "mdy")]
    fields += [
        {"kind": "enum", "choices": ["On hold", "n"]},
        {"kind": "code", "pattern": r"(?!0)[a-z]+\d+c"},
    ]
    for field in fields:
        spec = FieldSpec(name="value", **field)
        yield {
            "kind": "read",
            "field": field,
            "results": [[text, canonical_value(spec, text)] for text in READ_TEXTS],
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    count = int(sys.argv[1])
    generators = [
        generate_identity_case,
        generate_volatility_case,
        generate_pattern_case,
    ] * count
    cases = [
        generate() for generate in generators + [generate_pixel_case] * (count // 5)
    ]
    for case in [*cases, *generate_read_cases()]:
        print(json.dumps(case, ensure_ascii=False, separators=(",", ":")))
