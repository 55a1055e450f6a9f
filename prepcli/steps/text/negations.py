"""Recognizes the words that negate a statement, in lower case and NFC.

Each language has regular expressions, separated by spaces, that match whole words. They include the pieces
that `clean_text` leaves of a contraction, such as "isn" and "t". They are model-written. `lemmatize` and the
migration of format-1 states use them, so a change here changes the output of saved states.
"""

import re
from functools import cache

_NEGATIONS = {
    "af": "nie nee geen g'n nooit niks niemand nêrens sonder moenie",
    "ar": "[وف]?(لا|لم|لن|ما) و?ليس.* لست لسنا لات ب?دون بلا غير عدم قطّ? كلا",
    "bg": "не ни нито нищо ник[оа].* никъде няма.* без едва",
    "bn": "না নয় নাই নেই নি হয়নি কখনও ছাড়া বিনা",
    "br": "ne n'.* na nag ket neketa hep ebet mann netra biskoazh morse",
    "ca": "no ni mai cap res ningú sense tampoc pas",
    "cs": "ne(?!(bo|boť|chť|ž|z|g)$|j[^sd]).* ani aniž beze? nic nikd.* žádn.*",
    "da": "ikke ej nej aldrig ingen ingenting intet hverken uden",
    "de": "nicht nichts nein nie niemals niemand.* nirgend.* kein.* ohne weder kaum",
    "el": (
        "δεν? μ[ηή]ν? μ[ηή]τε μη[δ∆]ε [οό]χι ο[υύ] ο[υύὔ]τε ου[δ∆]ε οὐ([κχδ].*)? χωρ[ιί]ς [αά]νευ ποτ[εέ] "
        "τ[ιί]ποτ[αε] πουθεν[αά] καθ[οό]λου καν[εέ](ις|ίς|ν.*) καμ[ιί]α.?"
    ),
    "en": (
        "no not nor neither never none noone nobody nothing nowhere nay cannot without hardly scarcely "
        "barely seldom .*n't t don cant dont wont shant aint "
        "(are|could|dare|did|does|had|has|have|is|may|might|must|need|ought|should|was|were|would)nt?"
    ),
    "eo": "ne nek neni.* sen",
    "es": "no ni nunca jamás nada nadie ning[uú]n.* sin tampoco apenas",
    "et": "ei ega mitte pole.* poln.* ära ärge ilma",
    "eu": "ez ezin ezta gabe inor inoiz",
    "fa": (
        "نه خیر ن[یي]ست.* نم[یي].* ن(با[یي]د|بود|خواه|دار|داشت|شد|[کك]رد).* ه[یي]چ.* هرگز بدون ب[یي] "
        "غ[یي]ر عدم"
    ),
    "fi": (
        "e[nti] emme ette eivät (en|et|ei|emme|eivät)kä ettei älä älkää älköön ilman tuskin koskaan "
        "kukaan mikään mitään myöskään kumpikaan kumpainenkaan"
    ),
    "fr": "n ne n'.* ni non pas plus jamais rien personne aucun.* nul nulle sans guère",
    "ga": "ní níl.* níor nach ná nár gan",
    "gl": "non nin nunca nada ningu.* ningún sen tampouco",
    "gu": "ન નથી નહિ નહી નહીં વગર વિના",
    "ha": "ba babu bai kada banda",
    "he": "[וש]?לא לאו אל אין אינ.* אי אף בלי מבלי ללא בלתי",
    "hi": "न ना नहीं नहिं नही मत बिना बगैर",
    "hr": "ne ni niti nije nis(am|i|mo|te|u) neć.* nema.* nemoj.* ni[kt]+o.* nikad.* ništa bez",
    "hu": "ne nem se sem nincs.* sincs.* nélkül semmi.* senki.* soha.* sehol",
    "hy": "ոչ չ[եէ].* չկա երբեք առանց մի",
    "id": "tak tidak.* bukan.* belum.* jangan.* e?nggak.* tanpa tiada",
    "it": "no non né mai niente nulla nessun.* nemmeno neppure neanche senza",
    "ja": "ない なく なかっ ず ぬ ん ません",
    "ko": "안 못 아니 아니다 아니요 아니었다면 아무도 .*않.* .*없.* 지말고",
    "ku": "نا نە نییە نەخێر هیچ بێ بەبێ",
    "la": "non ne nec neque haud nihil nemo numquam null.* sine",
    "lt": "ne(?!(s|t|tgi|toli|gu|gi|jau|jaugi|va|lyginant|bent|kaip)$).* nė nėra niek.* be jok.* anaiptol",
    "lv": "ne(?!kā$).* nē nav bez",
    "mr": "न ना नाही.* नको नये नव्ह.* शिवाय",
    "ms": "tak tidak.* bukan.* belum.* jangan.* tanpa tiada usah",
    "nl": "niet niets niks nee geen nooit niemand nergens noch zonder",
    "no": "ikke ikkje inkje nei aldri ingen ingenting ingi intet h?verken uten utan",
    "pl": "nie ani bez nic nikt nigdy nigdzie żad(en|n.*)",
    "pt": "n[ãa]o nem nunca jamais nada ninguém nenhum.* sem tampouco",
    "ro": "nu n nici.* nimic nimeni nicăieri f[aă]r[aă] deloc",
    "ru": "не ни нет нельзя никак.* никогда никто никуда нигде ничего ничто без",
    "sk": "ne(?!(ch|ho|j|mu|ž)$|jak).* nie ani bezo? nič.* nik(to|dy|de) žiad.*",
    "sl": "ne ni nis(em|i|mo|te|o) nima.* niti nič nihče nik(amor|dar|jer|oli) noben.* brez",
    "so": "ma maya aan ha la'aan",
    "st": "ha se sa che",
    "sv": "inte icke ej nej aldrig ing(a|en|enting|et) varken utan knappast",
    "sw": "si siyo sio hapana hakuna bila wala",
    "th": "ไม่.* มิ อย่า ไร้",
    "tl": "hindi di huwag wala walang ayaw",
    "tr": "değil.* yok yoktur hayır hiç.* asla ne ..+m[ae](d[ıi].*|z|y[ae](n|c[ae]k.*)) ..+m[ıiuü]yor.*",
    "uk": "не ні ані нема немає ніколи ніхто нічого ніде жод(ен|н.*) без ледве",
    "ur": "نہ نہیں ًہ ًہیں مت بغیر ثغیر",
    "vi": "không chưa chẳng chả chăng chớ đừng",
    "yo": "kò ò kì má kọ́ láì",
    "zh": (
        "不 不是 不得 不会 不能 不要 不比 不如 不尽 不尽然 不然 不成 不怕 不至于 没 没有 无 非 未 别 勿 莫 否"
    ),
    "zu": "cha hhayi akukho ngaphandle",
}
_SAME_AS = {"hbs": "hr", "nb": "no", "nn": "no"}  # The codes of `lemmatize`.


def is_negation(word: str, language: str) -> bool:
    return _pattern(language).fullmatch(word) is not None


@cache
def _pattern(language: str) -> re.Pattern[str]:
    return re.compile("|".join(_NEGATIONS.get(_SAME_AS.get(language, language), "").split()))
