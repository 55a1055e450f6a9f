# The steps whose outputs go straight to a model. The suite writes `photos`, with an image for each plan.
- {step: category, recipe: "columns: {city: [category]}", columns: [city], sklearn: "OrdinalEncoder()", most_rows: null}
- {step: tokenize, recipe: "columns: {text: [tokenize: 16]}", columns: [text], sklearn: null, most_rows: null}
- {step: image, recipe: "columns: {plan: [image: {root: photos, size: [8, 8]}]}", columns: [plan], sklearn: null, most_rows: 100000}
