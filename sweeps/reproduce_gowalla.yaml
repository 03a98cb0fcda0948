# Do the baselines give their published figures on LightGCN's Gowalla split? ease takes 7 GB.
name: reproduce_gowalla
protocol:
  task: ranking
  candidates: all
  k: [20]
  metrics: [recall, ndcg]
  select: full_ndcg@20
datasets: [gowalla]
models:
  - {name: gfcf, params: {dim: 256, weight: 0.3}}
  - {name: ease, params: {penalty: 80}}
  - popularity
repeats: 1
seed: 0

published:
  - source: The BARS leaderboard
    rows:
      - {dataset: gowalla, model: gfcf, metrics: {full_recall@20: 0.1849, full_ndcg@20: 0.1518}, tolerance: 0.0005}
      - {dataset: gowalla, model: ease, metrics: {full_recall@20: 0.1765, full_ndcg@20: 0.1467}, tolerance: 0.0005}
