# Which model predicts ratings best? AIMF's Table 3, and the simple baselines.
name: rating
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models:
  - aimf
  - {name: aimf, label: aimf_algorithm, params: {slide: algorithm}}
  - aimf_literal
  - deephamf
  - dnnmf
  - svdpp
  - nmf
  - svd
  - bias
  - mean
repeats: 20
seed: 0
