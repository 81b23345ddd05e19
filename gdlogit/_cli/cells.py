"""How numbers and missing values are spelled."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n", ".", "?"}
MISSING_NUMBER = {"none", "nil", "missing", "-", "--", "\u2013", "\u2014"}  # in text, labels
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
CURRENCY = (
    r"(?:[A-Z]{0,3}[$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc\uffe0-\uffe6]"
    r"|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|BRL|MXN"
    r"|ZAR|KRW|IDR|AED|NGN|Rs\.?|Rp\.?|kr\.?|zł|Kč|[円元])"
)
# What a spreadsheet makes of a number: 1,5 or 1 200 or $3 or USD 3 or 12% or (4).
FORMATTED = re.compile(
    rf"(?:[-+\u2212('\s]|{CURRENCY})*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?"
    rf"(?:[-%)]\s*|{CURRENCY}\s*)*"
)
MEASURE = re.compile(r"[-+<>~\s]*\d[\d.,]*\s*[^\d\s]{0,8}|[A-Z]{3} ?-?\d[\d.,]*\.\d+")
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
DATE = re.compile(
    r"\d{1,4}([-/.])(\d{1,2}|[a-z]{3})\1\d{1,4}([ T].*)?|\d{1,2}:\d\d(:.*| ?[ap]m)?"
    r"|(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* )?"
    rf"(?:{MONTH}[-/., ]+\d{{1,4}}(?:st|nd|rd|th)?|\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{MONTH}\d*)"
    r"(?:[-/.,: ]+\d.*)?",
    re.IGNORECASE,
)
TRUTH = {"true": 1.0, "false": 0.0}


def composed(text: str) -> str:
    """An accent may be stored with its letter or after it, and looks the same."""
    return unicodedata.normalize("NFC", text)


class Spelling:
    def __init__(self, decimal: str, extra: Iterable[str]) -> None:
        self.decimal, self.extra = decimal, {text.strip().lower() for text in extra}
        self.missing = MISSING | self.extra
        self.gaps = self.missing | MISSING_NUMBER  # in a column of numbers
        self.numbers_missing = any(self.number(text) is not None for text in self.extra)  # as -99

    def number(self, cell: str) -> int | float | None:
        cell = cell.replace("\u2212", "-")
        if self.decimal == ",":
            cell = cell.replace(".", "x").replace(",", ".")
        if not NUMBER.fullmatch(cell):
            return None
        if len(cell) < 100 and cell.lstrip("+-").isdecimal():
            return int(cell)  # long identifiers stay distinct
        return int(value) if (value := float(cell)).is_integer() else value

    def as_float(self, cell: str) -> float:
        """NaN if it is missing, and infinity if it is no number."""
        if (cell := cell.strip()).lower() in self.gaps:
            return math.nan
        return math.inf if (value := self.number(cell)) is None else value
