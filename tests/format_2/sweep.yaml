# Written by recharness: the sweep of this folder's results, with any --set applied.
name: study
protocol:
  task: ranking
  candidates: 20
  metrics:
  - hr
  - ndcg
  - coverage
  select: full_ndcg@10
datasets:
- name: synthetic
  generator:
    users: 60
    items: 50
    interactions: 600
models:
- name: ifdnamf
  params:
    dim: 4
    epochs: 2
- name: gmf
  params:
    dim: 4
    epochs: 2
    lr: 1.0e+30
  search:
    enabled: false
- name: popularity
search:
  trials: 2
repeats: 1
keep:
- lists
paths_from: .
