# For datasets/dataset.csv of Goku Mohandas's Made With ML (github.com/GokuMohandas/Made-With-ML): projects,
# each with a title, a description and a tag. The state applies to holdout.csv beside it.
target: tag
id: id

split: {validation: 0.15, test: 0.15, seed: 42}

prepare:
  - derive:
      text: concat(title, ' ', description)   # Unlike ||, this keeps the title if the description is missing.
  - drop: [title, description, created_on]

columns:
  text:
    - clean_text      # Removes links, HTML and punctuation.
    - stem            # "networks" and "network" become one term.
    - ngrams: {max_features: 500, range: [1, 2], min_count: 3, weight: tfidf}
  tag:
    - rare: 50        # Tags with under 50 train rows become `other`.
    - label           # `invert` turns predictions back into tags.
