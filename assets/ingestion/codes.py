"""Stock codes in one spelling, `600036.SH`, whichever vendor wrote them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cyclecast.assets.ingestion.names import BASES, WORDS

EXCHANGES = {
    **dict.fromkeys(["SH", "SS", "XSHG", "SHSE", "SSE"], "SH"),
    **dict.fromkeys(["SZ", "XSHE", "SZSE"], "SZ"),
    **dict.fromkeys(["BJ", "BJSE", "XBEI"], "BJ"),
}
_EXCHANGE = "|".join(sorted(EXCHANGES, key=len, reverse=True))
A_SHARE = re.compile(
    rf"(?:(?<![A-Z])({_EXCHANGE})[.#_:]?|(?<!\d))(\d{{6}})(?!\d)(?:[._]?({_EXCHANGE})(?![A-Z]))?"
)
# A bare code's first digits tell its exchange. Shanghai's indices reuse Shenzhen's 000xxx.
PREFIXES = (("BJ", ("4", "8", "92")), ("SH", ("5", "6", "9", "11")), ("SZ", ("0", "1", "2", "3")))
IN_USE = re.compile(r"00[0-4]|1[0-35-8]|20[01]|30[0-2]|399|4[0-3]|5|60|68|8[0-9]|90|92|93")
DIGITS = {"HK": 4, "T": 4, "TW": 4, "TWO": 4}  # other exchanges that number their stocks use six
FOREIGN = re.compile(r"(?<![^\W_])\d{4,6}\.(?:KS|KQ|HK|TW|TWO|T|BO|NS|SI|KL|SR)(?![^\W_])")
INDEX_NAME = re.compile("指数|综指|上证|中证|沪深|科创50")
COIN = re.compile(r"[A-Z0-9]{2,10}([-/_](USD|EUR)|[-/_]?(USDT|USDC|BUSD|BTC))")
_FILLER = "|".join([*WORDS["filler"], *(word for word in BASES if not word.isdigit())])
_NOT_TICKER = re.compile(
    rf"(?<![^\W_])((19|20)\d\d([-_.]?[01]\d([-_.]?[0-3]\d)?)?|\d+(m|min|h|d|w|row)|(?i:{_FILLER})\d*)"
    r"(?![^\W_])|\(\d+\)"
)


def spell_codes(
    codes: Sequence[str],
    names: Sequence[str],
    file_code: str,
    chinese: bool,
    exchange: str | None = None,
    format1: bool = False,
) -> list[str]:
    """`chinese` says that short numbers are A-share codes which lost their leading zeros.

    `exchange` is the suffix of the codes that have none.
    """
    codes = [re.sub(r"""^[\s'="]+|(\.0)?[\s"]*$""", "", code).upper() for code in codes]
    if exchange:
        return [_listed_on(code, exchange.upper()) for code in codes]
    padded = chinese or any(map(A_SHARE.fullmatch, [*codes, file_code]))
    full = [c.zfill(6) if padded and re.fullmatch(r"[1-9]\d*", c) else c for c in codes]
    bare = [code for code in full if re.fullmatch(r"\d{6}", code)]
    if not format1 and 2 * sum(not IN_USE.match(code) for code in bare) > len(full):
        return [code if code.isdigit() else spell(code) for code in codes]
    return [spell(code, name, file_code) for code, name in zip(full, names, strict=True)]


def _listed_on(code: str, exchange: str) -> str:
    if not code or "." in code or (A_SHARE.fullmatch(code) and not code.isdigit()):
        return spell(code)
    digits = code.lstrip("0").zfill(DIGITS.get(exchange, 6)) if code.isdigit() else code
    return spell(f"{digits}.{exchange}")


@lru_cache(maxsize=50_000)
def spell(code: str, name: str = "", file_code: str = "") -> str:
    match = A_SHARE.fullmatch(code.upper())
    if match is None:
        return code.upper()
    before, digits, after = match.groups()
    if before or after:
        return f"{digits}.{EXCHANGES[before or after]}"
    if digits in file_code and not file_code.isdigit():
        return spell(file_code)
    if digits.startswith("000") and INDEX_NAME.search(name):
        return f"{digits}.SH"
    return next((f"{digits}.{at}" for at, starts in PREFIXES if digits.startswith(starts)), digits)


def code_in_name(path: str, remarks: Sequence[str] = (), format1: bool = False) -> str:
    """The code that a file is named after, or else its title, workbook, archive or folder."""
    folder = "".join(path.upper().split("/")[-2:-1])
    if partition := re.fullmatch(r"(?:\w*CODE|SYMBOL|TICKER)=(.+)", folder):
        return partition[1]
    for depth, part in enumerate(reversed(path.split("/"))):
        stem = re.sub(r"(?i)(\.(csv|tsv|txt|gz|zip|parquet|pq|xlsx?))+$", "", part)
        if netease := re.fullmatch(r"([01])(\d{6})", stem):
            return f"{netease[2]}.{'SZ' if netease[1] == '1' else 'SH'}"
        if not format1 and (foreign := FOREIGN.search(stem.upper())):
            return foreign.group()
        match = A_SHARE.search(stem.upper())
        if match and _is_a_code(match, stem, format1):
            return _with_exchange(match.group(), stem, folder)
        if not format1:
            if not stem.isdigit():
                stem = re.sub(r"[-_ ]?(until|to)?[12]\d[01]\d[0-3]\d$", "", stem)
            # TradingView puts the interval after a comma.
            stem = re.sub(r", ?\d*[A-Z]?(_.*| ?\(\d+\))?$", "", stem)
        if depth == 0 and remarks and A_SHARE.fullmatch(remarks[0]):
            return remarks[0]
        if A_SHARE.fullmatch(folder) and not folder.isdigit() and stem.isascii():
            return folder  # 600036.SH/kline.csv
        if re.fullmatch(r"[A-Z]|\d{4}\.[A-Z]{1,2}", stem):
            return stem  # neither `D` nor the `2020` of 2020.HK is filler
        if ticker := re.sub(r"[\s_]+", "_", _NOT_TICKER.sub("", stem)).strip("-_."):
            return ticker.upper()
    return "PRICES"


def names_a_stock(path: str) -> bool:
    """Whether a file is named after an A-share."""
    return A_SHARE.fullmatch(code_in_name(path)) is not None


def _is_a_code(match: re.Match, stem: str, format1: bool) -> bool:
    """Six digits may be a month or a day, as in `AAPL_202401` and `SPX_until231218`."""
    digits = match.group()
    if re.fullmatch(r"(199|20[1-9])\d(0[1-9]|1[0-2])", digits):
        return False
    if format1 or not digits.isdigit() or digits == stem:
        return True
    like_a_day = re.fullmatch(r"[12]\d(0[1-9]|1[0-2])[0-3]\d", digits)
    beside_a_ticker = re.search(r"(?<![A-Za-z])[A-Z]{2,5}(?![A-Za-z])", _NOT_TICKER.sub("", stem))
    return bool(IN_USE.match(digits)) and not (like_a_day and beside_a_ticker)


def _with_exchange(code: str, stem: str, folder: str) -> str:
    """Six digits alone may be settled by their folder, as in `sh/000001` or `index/000001`."""
    if not code.isdigit():
        return code
    if folder in EXCHANGES:
        return f"{code}.{EXCHANGES[folder]}"
    of_index = folder in ("INDEX", "INDICES", "指数") or re.search("指数|综指|(?i:^index)", stem)
    return f"{code}.SH" if of_index and code.startswith("000") else code


def file_stem(path: str) -> str:
    return re.sub(r"(\.[A-Za-z]+)+$", "", path.rpartition("/")[2])
