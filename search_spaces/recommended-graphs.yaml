# The search to run first for classifying whole graphs. It also learns from the unlabelled ones.
#   gsp-tune sweep recommended-graphs dataset=MUTAG
name: recommended-graphs
ensemble: true
method: {choice: [gsfp, gsmfp]}
lam: auto
k: {choice: [20, 4]}
optimizer: prox-adam
lr: {loguniform: [1e-3, 2e-2]}
weight_decay: 0
epochs: 30
features: weighted
head: {choice: [prototypes, kernel, column-logistic, forest]}
refinements: {choice: [10, 0]}
views:
  choice: [smoothed+size, raw+size, size, smoothed, encoded, smoothed+encoded, raw+neighbours+structure+size]
hops: 2
pooling: {choice: [mean, sum]}
whitening: {uniform: [-1.5, 0.5]}
backbone: {choice: [gcn, gin]}
layers: 2
hidden: 128
pretrain: {dataset: target, objective: graphmae, epochs: 50, batches: 1, lr: 1e-2}
search:
  trials: 16
  sampler: stepwise
  metric: balanced-accuracy
  # A key that a setting leaves out has its default, or the first of its values above. If no label
  # is left to validate on, there is no search, and the ensemble is the mean of the first eight.
  portfolio:
    - {views: smoothed+size}
    - {views: raw+size, pooling: sum}
    - {views: size}
    - {views: size, refinements: 0, whitening: -1}
    - {views: smoothed, refinements: 0}
    - {views: smoothed, whitening: -1, pooling: sum}
    - {views: encoded, whitening: -1}
    - {views: encoded, refinements: 0, pooling: sum, backbone: gin}
    - {views: smoothed+encoded, head: kernel}
    - {views: smoothed+encoded, head: kernel, pooling: sum, backbone: gin}
    - {views: raw+size, head: column-logistic}
    - {views: raw+neighbours+structure+size, refinements: 0}
    - {views: raw+neighbours+structure+size, head: kernel}
    - {views: raw+neighbours+structure+size, head: forest, pooling: sum}
