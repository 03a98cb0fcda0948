# Which model ranks best? IFDNAMF's Table 1.
name: ranking
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, popularity]
repeats: 20
seed: 0
