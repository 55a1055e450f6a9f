clean_text:
  by default:
    recipe: "columns: {remark: [clean_text]}"
    counts: {replaced: remark <> new_remark}
  everything:
    recipe: "columns: {remark: [clean_text: {remove: [html, links, digits, accents], lower: false}], link: [clean_text]}"
ngrams:
  counts:
    recipe: "columns: {remark: [ngrams: 8]}"
    counts: {gaps as zeros: remark IS NULL}
  pairs as tf-idf: "columns: {remark: [ngrams: {max_features: 20, range: [1, 2], min_count: 2, weight: tfidf}]}"
  a token pattern: "columns: {remark: [ngrams: {max_features: 10, range: [1, 2], token_pattern: '([a-z]+)e'}]}"
  characters: "columns: {remark: [ngrams: {max_features: 12, unit: char, range: [2, 3], weight: binary}]}"
regex_replace:
  with a group:
    recipe: "columns: {serial: [regex_replace: {pattern: '^([A-Z]+)-', with: '$1/'}]}"
    counts: {replaced: serial NOT LIKE 'x%'}
url_parts:
  several: "columns: {link: [url_parts: [domain, scheme, path, query]]}"
text_stats:
  every count: "columns: {remark: [text_stats: [characters, words, lines, digits, capitals, punctuation, links]]}"
stop_words:
  with more:
    recipe: "columns: {remark: [stop_words: {words: [parcel]}]}"
    counts: {replaced: remark <> new_remark}
stem:
  english:
    recipe: "columns: {remark: [stem]}"
    counts: {replaced: remark <> new_remark}
lemmatize:
  english:
    recipe: "columns: {remark: [lemmatize]}"
    counts: {replaced: remark <> new_remark}
embed:
  a small model in a folder:
    recipe: "columns: {remark: [embed: model]}"
    setup: tests.steps.small_model.write
    needs: [onnxruntime, tokenizers, onnx]
frequency:
  text and numbers:
    recipe: "columns: {'colour, visits': [frequency]}"
hash:
  text and numbers: "columns: {'colour, visits': [hash: 4]}"
multi_hot:
  tags:
    recipe: "columns: {tags: [multi_hot: ';']}"
    counts: {gaps as zeros: tags IS NULL}
  common words: "columns: {remark: [multi_hot: {separator: ' ', min_count: 2}]}"
similarity:
  with gaps: "columns: {'town, colour': [similarity: 3]}"
fix_typos:
  learned:
    recipe: "columns: {town: [fix_typos: {ratio: 3}]}"
    counts: {replaced: town = 'Amsterdan'}
  declared: "columns: {town: [fix_typos: {levels: [Amsterdam, Evora]}]}"
