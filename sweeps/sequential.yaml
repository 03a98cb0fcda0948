# Which model predicts the next item best, when every model gets the same search? Add your own.
# It is meant for a GPU or many cores: on one core, a candidate of sasrec takes about ten minutes.
name: sequential
protocol:
  task: ranking
  split: latest
  candidates: all
  k: [10, 20]
  metrics: [hr, ndcg, mrr, coverage]
datasets:
  - {name: amazon-beauty, params: {length: 50}}
  - sasrec-ml-1m
models: [sasrec, gru4rec, markov, ease, itemknn, popularity]
search: {trials: 16}
repeats: 3
seed: 0
