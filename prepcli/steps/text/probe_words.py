"""Inflected words of each language, whose stems or lemmas show whether a library's rules have changed.

They are model-written. A state holds the words with their results, so a change here affects only later fits.
"""

PROBE_WORDS = {
    "ar": "الكتاب والمدرسة يكتبون المعلمين بالسيارات كتبتها فاستخدموا مكتباتهم",
    "ast": "cases falaben neños llibros cantando fixo",
    "bg": "книгите градовете четяха хубавата децата работим",
    "ca": "cases parlaven nacionalitats ràpidament cantant llibres dóna'm col·leccions",
    "cs": "knihami městech dělali nejlepší ženám mladého učitelův pracujeme",
    "cy": "llyfrau plant gwelodd cathod ysgolion canodd",
    "da": "bøgerne hestens arbejdede venligst undersøgelser børnene kærlighed løbende",
    "de": (
        "Häuser gingen Kindern freundlichsten Lehrerinnen Ergebnisse gearbeitet Straßen Systeme Bedeutungen"
    ),
    "el": "βιβλία ανθρώπων γράφουμε καλύτερος παιδιών αγαπούσαν εργαζόμενοι γεγονότα",
    "en": (
        "running ponies mice was better generously nationalization added evenings universities organized "
        "emergency biologists international dying hopefulness"
    ),
    "enm": "knyghtes seyde bokes loveth wordes hadde",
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
    "gd": "leabhraichean taighean bhalaich sgoiltean chunnaic eòin",
    "gl": "casas falaban nenos cancións fixeron comendo",
    "grc": "λόγοι ἀνθρώπων ἔλεγον πόλεως θεοῖς λύομεν",
    "gv": "lioaryn thieyn deiney paitçhyn moddee laghyn",
    "hbs": "knjigama gradovi radili ljudima lijepa pišemo",
    "he": "ספרים הילדים כתבו בבתים גדולות הולכת",
    "hi": "लड़कियों किताबें जाएंगे करता बच्चों खेलती",
    "hu": "házakban könyveket gyerekeknek olvastunk legszebb városokból barátaimmal kezével",
    "hy": "գրքերը երեխաների կարդում քաղաքներում աշխատեցին գեղեցկություն",
    "id": "membaca pelajaran bukunya berlari dituliskan kebersihan menyapu pekerjaanku",
    "is": "bækurnar hestum töluðu börnin fallegri húsanna",
    "it": "libri parlavano bambine velocemente mangiandolo nazionalità dell'anno organizzazioni",
    "ka": "წიგნები სახლში ბავშვებს ქალაქის წერდა კაცმა",
    "la": "librorum amaverunt puellis regibus dixit urbes",
    "lb": "Haiser Kanner Bicher gemaach schéinen gaangen",
    "lt": "knygomis namuose vaikams skaitėme gražiausias dirbantys",
    "lv": "grāmatas mājās bērniem lasījām skaistākais pilsētu",
    "mk": "книгите градови читаше децата убавата работиме",
    "ml": "പുസ്തകങ്ങൾ കുട്ടികൾ വീട്ടിൽ മരങ്ങൾ അവന്റെ പോയി",
    "ms": "membaca bukunya berlari dituliskan makanan pelajaran",
    "nb": "bøkene hestens arbeidet barna vakreste gikk",
    "ne": "किताबहरू घरमा मानिसहरूलाई गरेको खान्छन् नेपालको",
    "nl": "boeken kinderen gewerkt mogelijkheden vriendelijke huisjes liepen lichamelijk",
    "nn": "bøkene hestane arbeidde borna vakraste gjekk",
    "no": "bøkene hestens arbeidet kjærligheten vennligst lærers havers undersøkelser",
    "pl": "książkami domach dzieciom czytaliśmy najlepszego pracujący miastach zrobiłbym",
    "pt": "casas falavam crianças rapidamente organizações fizeram comendo nacionalidades",
    "ro": "cărțile copiilor vorbeau frumoasă organizații oraşele lucrând naționalitate",
    "ru": "книгами городах читали красивейший детям работающие ёлки организации",
    "se": "girjjit mánát viesus olbmot boahtá beatnagat",
    "sk": "knihami mestách robili deťom mladého pracujeme",
    "sl": "knjigami mestih delali otrokom lepega pišemo",
    "sq": "librat shtëpitë fëmijëve punonin qytetit lexuar",
    "sr": "knjigama gradovi radili ljudima књигама лепога",
    "st": "dibuka batho bana ratile sebetsa moruti",
    "sv": "böckerna hästens arbetade vänligast kärleken undersökningar barnen frihet möjligheterna",
    "sw": "vitabu watoto anasoma walikwenda miti nyumbani",
    "ta": "புத்தகங்கள் வீட்டில் குழந்தைகளுக்கு படித்தேன் மரங்களை செய்கிறார்கள்",
    "tl": "kumain nagbasa sinulat magaganda tumatakbo binili",
    "tr": "kitaplar evlerimizde çocukların geliyorum okuldan güzeldir kitabı arkadaşlarımla",
    "uk": "книгами містах читали дітям гарного працюємо",
    "yi": "ביכער קינדער געשריבן שטעטלעך ארבעטן גרויסע",
}
