# Does a deeper tower help? IFDNAMF's Figures 4 and 5.
name: depth
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
  - {name: book-crossing, params: {dim: 20}, protocol: {split: random}, optional: true}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, popularity]
grid: {depth: [1, 2, 3, 4]}
repeats: 20
seed: 0
report: {anova: true}
