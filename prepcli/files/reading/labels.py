"""The words that mark a row as a total, a statistic or a footnote."""

import re
import unicodedata
from typing import Literal

_TOTALS = """
total totals totale totales totali totais totaux totaal totalt totalen totalsumme totalsum subtotal subtotals
subtotale subtotaal grandtotal sum sums suma summa summe somme somma soma gesamt gesamtsumme gesamtergebnis
insgesamt zusammen zwischensumme ergebnis eindtotaal ialt samtals yhteensä kokku kopā viso razem ogółem
łącznie celkem celkom spolu součet összesen összeg ukupno skupaj gjithsej toplam cəmi jami jumlah jumla
kabuuan tổng σύνολο σ итого итог всего сумма разом всього усього общо укупно вкупно барлығы нийт სულ
ընդամենը סה״כ סה"כ סך المجموع مجموع الإجمالي إجمالي الاجمالي اجمالي جمع کل कुल योग মোট மொத்தம் మొత్తం ድምር 計 计 계
"""
TOTAL_WORDS = frozenset(_TOTALS.split())
# Scripts that put no space between words.
TOTAL_PARTS = (
    "合計",
    "合计",
    "総計",
    "总计",
    "總計",
    "小計",
    "小计",
    "共计",
    "汇总",
    "集計",
    "합계",
    "총계",
    "소계",
    "รวม",
)
# These mean a total only as the whole label.
TOTAL_LABELS = frozenset(
    ["all", "overall", "alle", "ensemble", "tous", "todos", "i alt", "全体", "전체", "∑"]
)
_STATISTICS = """
mean means average averages avg median min max minimum maximum count sd std stdev variance mittelwert
durchschnitt moyenne media média promedio gemiddelde gemiddeld medelvärde gennemsnit keskiarvo średnia průměr
átlag ortalama среднее середнє المتوسط औसत 平均 平均值 평균
"""
STATISTIC_WORDS = frozenset(_STATISTICS.split())

_WORD = re.compile(r"[^\s\d_.,;:|()\[\]*=/\"'\-–]+(?:\"[^\W\da-z])?")
_ASCII_STEMS = {word[:4] for word in TOTAL_WORDS if word.isascii()}
_MOST_WORDS = 6

NOTE_WORD = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quellen?|hinweise?|anmerkung(?:en)?|fuentes?"
    r"|fontes?|notas?|bron|källa|kilde|lähde|źródło|zdroj|kaynak|источник|примечание"
    r"|(?:资料|数据)?来源|出典|資料|注|출처)\s?[:：]"
    r"|©|copyright (?:©|\(c\)|\d)",
    re.IGNORECASE,
)
NOTE_MARK = re.compile(r"[*†‡※¹²³]+ ?\w|#+ |// |-- |(?:\(\w\w?\)|\[\w\w?\]|\w\)) \w")
KEY = re.compile(r"[^\W\d][\w ()]{0,30}(?::(?: |$)|：)")
# As psql, sqlcmd, SQL*Plus and the MySQL client close a result.
ROW_COUNT = re.compile(
    r"\(\d+ (?:rows?|row\(s\)|zeilen?|lignes?|filas?|rig[ah]e?|linhas?|строк[аи]?|行)(?: \w+)?\)"
    r"|\d+ (?:rows?|row\(s\)|record\(s\)) (?:selected|affected|returned|in set).*",
    re.IGNORECASE,
)


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def meaning(cell: str) -> Literal["total", "statistic"] | None:
    """What a label says of its row: "Total", "East total" and "Sum of sales" all mean a total."""
    words = _words(cell[:100])
    if not 0 < len(words) <= _MOST_WORDS:
        return None
    ends = {words[0], words[-1]}
    if (
        ends & TOTAL_WORDS
        or " ".join(words) in TOTAL_LABELS
        or (len(words) == 2 and words[0] in ("all", "alle"))
        or any(part in cell for part in TOTAL_PARTS)
    ):
        return "total"
    return "statistic" if ends & STATISTIC_WORDS else None


def mentions_total(text: str) -> bool:
    """A quick test of whether any cell of some lines may mean a total."""
    if text.isascii() and not any(map(text.lower().__contains__, _ASCII_STEMS)):
        return False
    return not TOTAL_WORDS.isdisjoint(_words(text)) or any(part in text for part in TOTAL_PARTS)
