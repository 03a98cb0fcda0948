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

published:
  - source: Matrix Factorization Recommendation Algorithm Based on Attention Interaction, Table 3
    rows:
      - {dataset: ml-100k, model: svdpp, metrics: {mae: 0.726, rmse: 0.9224}}
      - {dataset: ml-100k, model: nmf, metrics: {mae: 0.766, rmse: 0.9688}}
      - {dataset: ml-100k, model: deephamf, metrics: {mae: 0.701, rmse: 0.900}}
      - {dataset: ml-100k, model: dnnmf, metrics: {mae: 0.696, rmse: 0.8434}}
      - {dataset: ml-1m, model: svdpp, metrics: {mae: 0.6629, rmse: 0.8510}}
      - {dataset: ml-1m, model: nmf, metrics: {mae: 0.7354, rmse: 0.9180}}
      - {dataset: ml-1m, model: deephamf, metrics: {mae: 0.659, rmse: 0.851}}
      - {dataset: ml-1m, model: dnnmf, metrics: {mae: 0.6425, rmse: 0.8245}}
  - source: Matrix Factorization Recommendation Algorithm Based on Attention Interaction, Table 3
    scale: 5
    unit: stars
    note: >-
      The paper states no scale. Stars / 5 is inferred: on it, always predicting 0 comes close to
      the paper's AIMF-SM row, and predicting the mean to its AIMF row on ml-1m.
    rows:
      - {dataset: ml-100k, model: aimf, also: [aimf_literal], metrics: {mae: 0.3201, rmse: 0.4562}}
      - {dataset: ml-1m, model: aimf, also: [aimf_literal], metrics: {mae: 0.1847, rmse: 0.2360}}
