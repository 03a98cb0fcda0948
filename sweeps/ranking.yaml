# Which model ranks best? IFDNAMF's Table 1, and the simple rivals that it leaves out.
name: ranking
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
  - {name: book-crossing, params: {dim: 20}, protocol: {split: random}, optional: true}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, mf, neumf, ials, ease, popularity]
repeats: 20
seed: 0
