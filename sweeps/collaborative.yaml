# Which model ranks the full catalogue best, when every model gets the same search? Add your own.
# It is meant for a GPU or many cores: lightgcn, multvae and bpr take nearly all of the time.
name: collaborative
protocol:
  task: ranking
  candidates: all
  k: [10, 20]
  metrics: [recall, ndcg, mrr, coverage]
datasets: [ml-1m, amazon-beauty]
models:
  - ease
  - slim
  - itemknn
  - userknn
  - rp3beta
  - pure_svd
  - gfcf
  - ials_scaled
  - bpr
  - lightgcn
  - multvae
  - popularity
search: {trials: 30}
repeats: 3
seed: 0
