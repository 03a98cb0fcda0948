# Does the Bayesian factorisation machine give its published error on ML-100K's first fold?
name: reproduce_rating
protocol:
  task: rating
datasets: [ml-100k-u1]
models:
  - {name: bayesian_fm, params: {dim: 10, iterations: 300, attributes: false}}
  - bias
repeats: 3
seed: 0

published:
  - source: myFM's documentation
    rows:
      - {dataset: ml-100k-u1, model: bayesian_fm, metrics: {rmse: 0.889}, tolerance: 0.003}
