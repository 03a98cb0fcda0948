# Which model predicts ratings best, when every model gets the same search?
name: tuned_rating
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models:
  - aimf
  - deephamf
  - dnnmf
  - bayesian_fm
  - svdpp
  - nmf
  - svd
  - bias
  - mean
  - {name: svd, label: svd_default, search: false}
search:
  trials: 30
repeats: 20
seed: 0
