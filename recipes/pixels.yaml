# For sample_data/shapes.csv: images of 8 by 8, a column for each pixel.
# `prepcli invert STATE test.csv` turns the components back into denoised images, from 0 to 255.
target: shape
id: image_id

columns:
  pixel_*:
    - scale: {method: minmax, shared: true}   # One range for all pixels, so that a dark corner stays dark.
    - augment:                                # Adds three variants of each train image.
        {copies: 3, image: [8, 8], shift: 1, rotate: 10, flip: horizontal, noise: 0.05}
    - pca: 0.95                               # Fitted on the variants too.
  shape: [label]
