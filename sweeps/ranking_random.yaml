# The ranking study, with the held-out item drawn afresh in each repeat.
name: ranking_random
protocol:
  task: ranking
  split: random
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
  - {name: book-crossing, params: {dim: 20}, optional: true}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, mf, neumf, ials, ease, popularity]
repeats: 20
seed: 0
