"""Stop words, negations and probe words, by language."""

import re

FUNCTION_WORDS = {
    "af": (
        "aan as by dat deur die dit ek en haar het hom hulle hy in is jou jy met my n na of om ons op sy "
        "te tot u uit van vir was wat"
    ),
    "ar": (
        "أن أنا أنت أو إذا إلى إن التي الذي الذين الى تلك ثم ذلك على عن عند في قد كان كانت له لها مع من "
        "منه نحن هذا هذه هم هو هي و"
    ),
    "bg": (
        "аз беше в вие във го да до е за и или към ме ми му на ние от по при с са се си сме сте съм със "
        "тази те тези ти то това този той тя че я"
    ),
    "bn": (
        "আমরা আমার আমি আর এ এই একটি এটা এটি এবং এর ও করে কি ছিল জন্য তা তাদের তার তারা তিনি তুমি থেকে বা "
        "যা যে সঙ্গে সে সেই হয়"
    ),
    "br": (
        "a al an ar c'hwi da e el en eo er eus evit gant ha hag he hi ho hon int ma me ni o oa pe te ul "
        "un ur war zo"
    ),
    "ca": (
        "a al als amb aquest aquesta aquestes aquests d de del dels el ell ella elles ells els em en era "
        "es et hi ho i jo l la les li meu nosaltres o pel per que seu seva són tu un una unes uns "
        "vosaltres és"
    ),
    "cs": (
        "a aby byl byla byli bylo být do i je jeho jejich její jsem jsi jsme jsou jste já k ke která "
        "které který my na nebo o od on ona oni ono po pro s se si ta ten to ty u v ve vy z za ze že"
    ),
    "da": (
        "af at de dem den denne der deres det dette dig din disse du eller en er et for fra ham han hans "
        "har havde hende hendes hun i jeg med mig min og om os på sig sin som til var ved vi være været"
    ),
    "de": (
        "als am an auf aus bei beim bin bist das dass dem den der des dich die diese diesem diesen dieser "
        "dieses dir du ein eine einem einen einer eines er es für habe haben hat hatte hatten ich ihm ihn "
        "ihnen ihr ihre im in ins ist mein meine mich mir mit nach oder sein seine sich sie sind um und "
        "uns unser vom von war waren werden wir wird wurde wurden zu zum zur"
    ),
    "el": (
        "ένα ένας ή ήταν απο από αυτά αυτές αυτή αυτό αυτός για είναι εγώ εμείς εσείς εσύ η και με μια "
        "μου να ο οι που σε στα στη στην στις στο στον στους τα τη την της τις το τον του τους των ότι"
    ),
    "en": (
        "a about am an and are as at be because been being by did do does doing during each for from had "
        "has have having he he'd he'll he's her here hers herself him himself his how i i'd i'll i'm i've "
        "if in into is it it's its itself me my myself of on onto or our ours ourselves she she'd she'll "
        "she's so such than that that's the their theirs them themselves then there there's these they "
        "they'd they'll they're they've this those through to upon was we we'd we'll we're we've were "
        "what when where which while who whom whose why with you you'd you'll you're you've your yours "
        "yourself yourselves"
    ),
    "eo": "al aŭ da de el en estas estis ili kaj ke kiu kun la li mi ni per por pri sur tio tiu vi ĉe ĝi ŝi",
    "es": (
        "a al como con de del el ella ellas ellos en era eran es esa esas ese eso esos esta estas este "
        "esto estos está están fue fueron ha han la las le les lo los me mi mis nos nosotros o para por "
        "que se ser son su sus te tu tus tú un una unas unos y yo él"
    ),
    "et": (
        "et ja kui ma me meie mina minu mis nad nemad ning oled olen oli olid oma on sa seda see selle "
        "sina ta te teie tema või"
    ),
    "eu": (
        "bat bere da dago dira ditu du dute edo eta gu haiek hau hauek hori horiek hura izan naiz ni zen "
        "ziren zu zuek zuen"
    ),
    "fa": (
        "آن آنها از است او اين این با بر براي برای به بود تا تو در را شد شده شما كه ما من و يا يك که یا یک"
    ),
    "fi": (
        "että he hän hänen ja joka jotka kanssa kuin kun me minun minä ne nämä olemme olen olet olette "
        "oli olivat olla on ovat se sekä sen sinä sitä tai te tuo tämä tämän"
    ),
    "fr": (
        "a ai au aux avec avez avons c c'est ce ces cet cette d dans de des du elle elles en es est et il "
        "ils j j'ai je l la le les leur leurs lui m ma me mes moi mon nos notre nous on ont ou par pour "
        "qu que qui s sa se ses son sont suis sur ta te tes toi ton tu un une vos votre vous y à étaient "
        "était être"
    ),
    "ga": (
        "a ag agus an ar as atá bhí chuig de den do don go i iad ina is le mo muid mé na nó sa seo siad "
        "sibh sin sinn sé sí tá tú é í ó"
    ),
    "gl": (
        "a ao aos as co coa con da das de do dos e el ela elas eles en era esa ese esta este eu foi me na "
        "nas no nos nós o os ou para pola polo por que se seu son súa te ti un unha unhas uns á é"
    ),
    "gu": ("અથવા અને અમે આ એ એક કે છું છે જે તમે તું તે તેઓ તેના તેની ના ની નું ને નો પર માં માટે હતા હતી હતું હતો હું"),
    "ha": "a ce cikin da daga don ga ita ka ko kuma mu na ne ni shi su suka sun ta wannan ya yana",
    "he": (
        "או אלה אם אנחנו אני אשר את אתה אתם הוא היא היה היו הם הן זאת זה זו כי לה להם לו לי מן על עם של "
        "שלה שלו שלי"
    ),
    "hi": ("आप इस उस उसका उसके एक और का कि की के को जो तुम था थी थे ने पर में मैं यह या ये वह वे से हम हूँ है हैं"),
    "hr": (
        "a bi bila bili bilo bio biti da do ga i ih ili iz ja je koja koje koji me mi mu na o od on ona "
        "oni ono ova ovaj ovo po s sa sam se si smo ste su ta taj te ti to u uz vi za"
    ),
    "hu": (
        "a aki amely ami az azt egy ez ezt hogy is mi mint te ti vagy vagyok van vannak volt voltak én és "
        "ő ők"
    ),
    "hy": "այդ այն այս դու դուք եմ են ենք ես եք է էին էր իր կամ համար հետ մենք մեջ նա նրա նրանք որ ու վրա և",
    "id": (
        "adalah aku anda atau bahwa dalam dan dari dengan di dia ia ini itu kami kamu ke kepada kita "
        "mereka oleh pada saya sebagai sebuah untuk yang"
    ),
    "it": (
        "a ad agli ai al alla alle allo che ci con d da dal dalla degli dei del della delle dello di e ed "
        "era erano gli ha hanno ho i il in io l la le lei lo loro lui mi mia mio nei nel nella noi o per "
        "questa queste questi questo si sono su sua sul sulla suo ti tu un una uno voi è"
    ),
    "ja": "あの から が この これ その それ だ で です と に の は へ ます も や を 彼 彼女 私",
    "ko": (
        "가 과 그 그것 그녀 그들 그리고 나 너 는 도 또는 로 를 및 에 에게 에서 와 우리 으로 은 을 의 이 "
        "이것 저"
    ),
    "ku": "ئێمە ئێوە ئەم ئەو ئەوان بۆ بە تۆ لە لەسەر لەگەڵ من و کە یان",
    "la": (
        "a ab ac ad atque aut cum de e ego erant erat esse est et ex haec hic hoc id in is me nos per "
        "quae qui quod se sunt te tu ut vel vos"
    ),
    "lt": (
        "ant apie ar arba aš buvo būti ir iš ji jie jis jo jos jūs jų kad kuri kuris mano mes nuo prie su "
        "tai tas tu yra į ši šis"
    ),
    "lv": (
        "ar bija būt es esam esat esi esmu ir jūs ka kas mēs no pa par pie tas tu tā un uz vai viņa viņi "
        "viņš šis šī"
    ),
    "mr": (
        "आणि आम्ही आहे आहेत एक किंवा की तर ती तुम्ही तू ते तो त्या त्याचा त्याची त्याच्या मी या व हा ही हे होता होती होते"
    ),
    "ms": (
        "adalah anda atau bahawa dalam dan dari daripada dengan di dia ia ialah ini itu kami kamu ke "
        "kepada kita mereka oleh pada saya untuk yang"
    ),
    "nl": (
        "aan als ben bij dat de deze die dit door een en er haar had heb hebben heeft hem het hij hun ik "
        "in is je jij me met mij mijn naar of om ons op te u uit van voor waren was we werd wij worden "
        "wordt ze zich zij zijn"
    ),
    "no": (
        "at av de deg dem den denne der deres det dette din disse du eg eller en er et for fra hadde han "
        "hans har henne hennes hun i jeg med meg min og om oss på seg sin som til var ved vi være vært å"
    ),
    "pl": (
        "a albo byli być był była było dla do go i ich ja jego jej jest jestem która które który lub mi "
        "mnie my na o od on ona one oni ono oraz po przez się są ta te ten to ty w we wy z za ze że"
    ),
    "pt": (
        "a ao aos as com como da das de do dos e ela elas ele eles em era essa esse esta este está eu foi "
        "isso isto lhe me meu minha na nas no nos nós o os ou para pela pelo por que se ser seu sua são "
        "te tu um uma umas uns você à é"
    ),
    "ro": (
        "a aceasta această acest acesta al ale am are au ca care ce cu că de din ea ei el ele era este eu "
        "fost la le lor lui noi o pe pentru prin sau se sunt să tu un unei unui voi în şi și"
    ),
    "ru": (
        "а был была были было быть в вам вас во вы для до его ее ей ему её за и из или им их к как ко "
        "меня мне мой мы на нам нас о об он она они оно от по при с со та те то тот ты у что эта эти это "
        "этот я"
    ),
    "sk": (
        "a aby alebo bol bola boli bolo byť do i ich ja je jeho jej k ktorá ktoré ktorý ku my na o od on "
        "ona oni ono po pre s sa si sme so som ste sú ten to ty tá u v vo vy z za zo že"
    ),
    "sl": (
        "ali bi bil bila bili bilo biti da do ga in iz jaz je jih k ki me mi mu na o od on ona oni ono po "
        "pri s se sem si smo so ste ta ti to v vi z za"
    ),
    "so": (
        "adiga aniga ay ayaa ayuu baa in inuu isaga iyada iyaga iyo ka ku la oo soo u uu waa waxa waxaa "
        "waxay wuxuu"
    ),
    "st": "bona e ea eena hore ka ke le mme nna o oa re rona tsa tse wena",
    "sv": (
        "att av de dem den denna deras dessa det detta dig din du eller en ett från för hade han hans har "
        "henne hennes hon honom i jag med mig min ni och om oss på sig sin som till var vara varit vi vid "
        "är"
    ),
    "sw": (
        "au cha hii hiyo huo huu kama katika kuwa kwa kwamba kwenye la mimi na ni ninyi sisi vya wa wao "
        "wewe ya yake yao yeye za"
    ),
    "th": ("กับ การ ของ ความ คือ คุณ จะ จาก ฉัน ซึ่ง ด้วย ที่ นั้น นี้ ว่า หรือ เขา เป็น เพื่อ เรา แก่ และ โดย ใน"),
    "tl": (
        "akin ako ang at ay ikaw ito iyon ka kami kanila kanya kay kayo ko mga mo na namin ng ni nila "
        "niya o para sa si sila siya tayo"
    ),
    "tr": (
        "ben beni benim bir biz bu bunlar bunu da de diye gibi ile ise için ki mi mu mü mı o olan olarak "
        "onlar onu onun sen siz ve veya ya şu"
    ),
    "uk": (
        "або був була були було бути в ви вона вони воно від він для до з за й його мене мені ми на по "
        "при про та те ти то у це цей ця ці що я як є і із їх її"
    ),
    "ur": "آپ اس ان اور ایک تم تھا تھی تھے جو سے میں نے وہ پر کا کو کہ کی کے ہم ہوں ہیں ہے یا یہ",
    "vi": (
        "bị bởi cho các cái của hoặc họ là mà một những này nó thì trong tôi tại từ và vào về với đã đó "
        "được đến để ở"
    ),
    "yo": "a fún inú jẹ́ láti mi mo ni náà ní o pé pẹ̀lú rẹ̀ sí sínú ti tàbí tí wọn wọ́n yìí àti àwọn òun ó",
    "zh": (
        "与 为 之 了 于 从 他 他们 以 们 你 你们 其 及 向 吗 吧 呢 和 啊 在 地 她 它 对 我 我们 或 把 是 "
        "的 着 而 被 这 这个 那 那个"
    ),
    "zu": "bona futhi kanye lapho le lo lokhu mina nina noma thina ukuba ukuthi ukuze wena yena",
}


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


def negations(language: str) -> re.Pattern[str]:
    """A pattern that matches the whole of a negation in lower case."""
    return re.compile("|".join(_NEGATIONS.get(_SAME_AS.get(language, language), "").split()))


# Inflected words in each language that Snowball stems. It takes these codes, but lists only its own names.
PROBE_WORDS = {
    "ar": "الكتاب والمدرسة يكتبون المعلمين بالسيارات كتبتها فاستخدموا مكتباتهم",
    "ca": "cases parlaven nacionalitats ràpidament cantant llibres dóna'm col·leccions",
    "cs": "knihami městech dělali nejlepší ženám mladého učitelův pracujeme",
    "da": "bøgerne hestens arbejdede venligst undersøgelser børnene kærlighed løbende",
    "de": (
        "Häuser gingen Kindern freundlichsten Lehrerinnen Ergebnisse gearbeitet Straßen Systeme Bedeutungen"
    ),
    "el": "βιβλία ανθρώπων γράφουμε καλύτερος παιδιών αγαπούσαν εργαζόμενοι γεγονότα",
    "en": (
        "running ponies mice was better generously nationalization added evenings universities organized "
        "emergency biologists international dying hopefulness"
    ),
    "eo": "librojn parolis belaj infanoj kurantaj laborus",
    "es": "casas hablaban niños rápidamente comiéndolo nacionalidades fueron organizaciones informacion",
    "et": "raamatud majades lugesime lastele ilusamad töötavad",
    "eu": "etxeak mendietan liburuaren gizonarekin ikasleentzat egiten",
    "fa": "کتابها دانشجویان رفتند بزرگترین درختان نوشته",
    "fi": "taloissa kirjojen lapsille puhuimme kauneimmat ystävällisesti autollansa kaupungeista",
    "fr": (
        "chevaux mangeaient heureusement nationales finissions l'homme bijoux françaises étaient "
        "organisations"
    ),
    "ga": "leabhair bhfear páistí gcathair scríobhann oibriúcháin",
    "hi": "लड़कियों किताबें जाएंगे करता बच्चों खेलती",
    "hu": "házakban könyveket gyerekeknek olvastunk legszebb városokból barátaimmal kezével",
    "hy": "գրքերը երեխաների կարդում քաղաքներում աշխատեցին գեղեցկություն",
    "id": "membaca pelajaran bukunya berlari dituliskan kebersihan menyapu pekerjaanku",
    "it": "libri parlavano bambine velocemente mangiandolo nazionalità dell'anno organizzazioni",
    "lt": "knygomis namuose vaikams skaitėme gražiausias dirbantys",
    "ne": "किताबहरू घरमा मानिसहरूलाई गरेको खान्छन् नेपालको",
    "nl": "boeken kinderen gewerkt mogelijkheden vriendelijke huisjes liepen lichamelijk",
    "no": "bøkene hestens arbeidet kjærligheten vennligst lærers havers undersøkelser",
    "pl": "książkami domach dzieciom czytaliśmy najlepszego pracujący miastach zrobiłbym",
    "pt": "casas falavam crianças rapidamente organizações fizeram comendo nacionalidades",
    "ro": "cărțile copiilor vorbeau frumoasă organizații oraşele lucrând naționalitate",
    "ru": "книгами городах читали красивейший детям работающие ёлки организации",
    "sr": "knjigama gradovi radili ljudima књигама лепога",
    "st": "dibuka batho bana ratile sebetsa moruti",
    "sv": "böckerna hästens arbetade vänligast kärleken undersökningar barnen frihet möjligheterna",
    "ta": "புத்தகங்கள் வீட்டில் குழந்தைகளுக்கு படித்தேன் மரங்களை செய்கிறார்கள்",
    "tr": "kitaplar evlerimizde çocukların geliyorum okuldan güzeldir kitabı arkadaşlarımla",
    "yi": "ביכער קינדער געשריבן שטעטלעך ארבעטן גרויסע",
}
