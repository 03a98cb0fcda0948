# Does a wider embedding help? IFDNAMF's Figures 2 and 3.
name: latent_dim
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - ml-1m
  - {name: book-crossing, protocol: {split: random}, optional: true}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, popularity]
grid: {dim: [10, 20, 40, 80]}
repeats: 20
seed: 0
report: {anova: true}
