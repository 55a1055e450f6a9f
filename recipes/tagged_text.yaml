# For datasets/dataset.csv of Goku Mohandas's Made With ML (github.com/GokuMohandas/Made-With-ML): projects,
# each with a title, a description and a tag. The state applies to holdout.csv beside it.
target: tag
id: id

split: {validation: 0.15, test: 0.15, seed: 42}

prepare:
  - derive:
      text: concat(title, ' ', description)   # Unlike ||, this keeps the title where the description is a gap.
  - drop: [title, description, created_on]

columns:
  text:
    - clean_text      # Links, HTML and punctuation go.
    - stem            # "networks" and "network" become one term.
    - ngrams: {max_features: 500, range: [1, 2], min_count: 3, weight: tfidf}
  tag:
    - rare: 50        # A tag in fewer train rows is too rare to learn, and joins `other`.
    - label           # `invert` turns predictions back into tags.
