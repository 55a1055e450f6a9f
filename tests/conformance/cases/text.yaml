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
  characters: "columns: {remark: [ngrams: {max_features: 12, unit: char, range: [2, 3], weight: binary}]}"
