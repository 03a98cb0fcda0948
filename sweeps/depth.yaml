# Does a deeper tower help? IFDNAMF's Figure 4.
name: depth
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, popularity]
grid: {depth: [1, 2, 3, 4]}
repeats: 20
seed: 0
