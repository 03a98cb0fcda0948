# Does a wider embedding help? IFDNAMF's Figure 2.
name: latent_dim
protocol:
  task: ranking
  candidates: 99
  k: [10]
datasets:
  - ml-1m
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, popularity]
grid: {dim: [10, 20, 40, 80]}
repeats: 20
seed: 0
