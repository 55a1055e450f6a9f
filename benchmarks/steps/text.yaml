clean_text: {recipe: "columns: {text: [clean_text]}", columns: [text], rows: 200000}
extract: {recipe: "columns: {url: [extract: '://([^/]+)']}", columns: [url]}
regex_replace: {recipe: "columns: {text: [regex_replace: {pattern: '[0-9]+', with: N}]}", columns: [text], rows: 200000}
url_parts: {recipe: "columns: {url: [url_parts: [domain, path]]}", columns: [url]}
text_stats: {recipe: "columns: {text: [text_stats]}", columns: [text]}
stop_words: {recipe: "columns: {text: [stop_words: {words: [word0, word1, word2]}]}", columns: [text], rows: 200000}
stem: {recipe: "columns: {text: [stem]}", columns: [text], rows: 200000}
lemmatize: {recipe: "columns: {text: [lemmatize]}", columns: [text], rows: 200000}
ngrams: {recipe: "columns: {text: [ngrams: 300]}", columns: [text], rows: 100000}
ngrams pairs: {recipe: "columns: {text: [ngrams: {max_features: 100, range: [1, 2], weight: tfidf}]}", columns: [text], rows: 50000}
ngrams characters: {recipe: "columns: {text: [ngrams: {max_features: 100, unit: char, range: [2, 3]}]}", columns: [text], rows: 50000}
tokenize: {recipe: "columns: {text: [tokenize: 16]}", columns: [text], rows: 200000}
embed: {recipe: "columns: {text: [embed: Xenova/all-MiniLM-L6-v2]}", columns: [text], rows: 200}
image: {recipe: "columns: {photo: [image: {root: photos, size: [8, 8]}]}", columns: [photo], table: photos, rows: 2000}
