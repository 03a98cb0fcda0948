# Do the baselines give their published figures, at the published settings, on He et al.'s ML-1M?
name: reproduce
protocol:
  task: ranking
  candidates: 99  # the data set lists them
datasets: [ncf-ml-1m]
models:
  - {name: ease, params: {penalty: 1320}}
  - {name: itemknn, params: {similarity: cosine, weighting: bm25, neighbours: 111, shrink: 298}}
  - {name: userknn, params: {similarity: jaccard, weighting: none, neighbours: 259, shrink: 0}}
  - {name: rp3beta, params: {neighbours: 546, power: 1.0807, beta: 0.7029, normalise: true}}
  - {name: slim, params: {neighbours: 544, penalty: 0.0788, l1_ratio: 0.0000119}}
  - {name: pure_svd, params: {dim: 52}}
  - {name: ials_scaled, params: {dim: 192, unobserved_weight: 0.3, penalty: 0.007, iterations: 12}}
  - popularity
repeats: 1
seed: 0

published:
  - source: Ferrari Dacrema et al., 2021, supplement, Tables 55, 58 and 59
    note: Their PureSVD is a randomised approximation, and pure_svd converges.
    rows:
      - {dataset: ncf-ml-1m, model: ease, metrics: {hr@10: 0.7192, ndcg@10: 0.4494}, tolerance: 0.0005}
      - {dataset: ncf-ml-1m, model: itemknn, metrics: {hr@10: 0.6694, ndcg@10: 0.3979}, tolerance: 0.001}
      - {dataset: ncf-ml-1m, model: userknn, metrics: {hr@10: 0.6725, ndcg@10: 0.4066}, tolerance: 0.001}
      - {dataset: ncf-ml-1m, model: rp3beta, metrics: {hr@10: 0.6758, ndcg@10: 0.4011}, tolerance: 0.001}
      - {dataset: ncf-ml-1m, model: slim, metrics: {hr@10: 0.7162, ndcg@10: 0.4468}, tolerance: 0.002}
      - {dataset: ncf-ml-1m, model: pure_svd, metrics: {hr@10: 0.6937, ndcg@10: 0.4303}, tolerance: 0.004}
  - source: irspack 0.5.2, run at the settings of Rendle et al., 2022
    reference: true
    rows:
      - {dataset: ncf-ml-1m, model: ials_scaled, metrics: {hr@10: 0.7300, ndcg@10: 0.4541}, tolerance: 0.004}
