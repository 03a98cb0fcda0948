# python -m harness.run examples/own_models.yaml --demo
protocol: {task: ranking}
datasets: [ml-100k]
models:
  - stacked_model.py:Distance
  - {name: plain_model.py:Neighbours, params: {shrink: 20}}
  - gmf
  - popularity
repeats: 5
