# Which model ranks the full catalogue best, when every model gets the same search?
name: tuned_ranking
protocol:
  task: ranking
datasets: [ml-100k, ml-1m]
models:
  - gmf
  - gmf_mlp
  - concat
  - sum_pooling
  - ifdnamf
  - mf
  - neumf
  - ials
  - ials_scaled
  - ease
  - slim
  - rp3beta
  - sasrec
  - popularity
  - {name: gmf, label: gmf_default, search: false}
search:
  trials: 30
  space: {dim: [20, 40, 80]}  # the same sizes for every model that has one
repeats: 20
seed: 0
