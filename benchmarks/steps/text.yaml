# The steps on text and on dirty categories. `sklearn` is null where scikit-learn has no such step.
# `most_rows` is given where a model's time forbids more.
- {step: clean_text, recipe: "columns: {text: [clean_text]}", columns: [text], sklearn: null, most_rows: null}
- {step: regex_replace, recipe: "columns: {text: [regex_replace: {pattern: '[0-9]+', with: N}]}", columns: [text], sklearn: null, most_rows: null}
- {step: url_parts, recipe: "columns: {url: [url_parts: [domain, path]]}", columns: [url], sklearn: null, most_rows: null}
- {step: text_stats, recipe: "columns: {text: [text_stats]}", columns: [text], sklearn: null, most_rows: null}
- {step: stop_words, recipe: "columns: {text: [stop_words]}", columns: [text], sklearn: null, most_rows: null}
- {step: stem, recipe: "columns: {text: [stem]}", columns: [text], sklearn: null, most_rows: null}
- {step: lemmatize, recipe: "columns: {text: [lemmatize]}", columns: [text], sklearn: null, most_rows: null}
- {step: ngrams, recipe: "columns: {text: [ngrams: 300]}", columns: [text], sklearn: "CountVectorizer(max_features=300)", most_rows: null}
- {step: ngrams, recipe: "columns: {text: [ngrams: {max_features: 100, range: [1, 2], weight: tfidf}]}", columns: [text], sklearn: "TfidfVectorizer(max_features=100, ngram_range=(1, 2))", most_rows: null}
- {step: ngrams, recipe: "columns: {text: [ngrams: {max_features: 100, unit: char, range: [2, 3]}]}", columns: [text], sklearn: "CountVectorizer(max_features=100, analyzer='char', ngram_range=(2, 3))", most_rows: null}
- {step: embed, recipe: "columns: {text: [embed: Xenova/all-MiniLM-L6-v2]}", columns: [text], sklearn: null, most_rows: 2000}
- {step: multi_hot, recipe: "columns: {tags: [multi_hot: ';']}", columns: [tags], sklearn: "CountVectorizer(token_pattern='[^;]+', lowercase=False, binary=True)", most_rows: null}
- {step: hash, recipe: "columns: {city: [hash: 32]}", columns: [city], sklearn: "HashingVectorizer(n_features=32, analyzer=lambda level: [level], alternate_sign=False, norm=None)", most_rows: null}
- {step: similarity, recipe: "columns: {city: [similarity]}", columns: [city], sklearn: null, most_rows: null}
- {step: fix_typos, recipe: "columns: {city: [fix_typos]}", columns: [city], sklearn: null, most_rows: null}
- {step: frequency, recipe: "columns: {city: [frequency]}", columns: [city], sklearn: null, most_rows: null}
